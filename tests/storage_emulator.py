"""Cloud Storage on loopback."""

import contextlib

from gcp_storage_emulator.server import create_server

from tests.processes import free_port

BUCKET = "runs"


@contextlib.contextmanager
def storage_emulator():
    """Yields the environment that sends every client there, with no look-up of credentials."""
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    with create_server("127.0.0.1", port, in_memory=True, default_bucket=BUCKET):
        yield {
            "STORAGE_EMULATOR_HOST": address,
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "FSSPEC_GCS": '{"token": "anon"}',
            "FSSPEC_GS": '{"token": "anon"}',
            "TENSORSTORE_GCS_HTTP_URL": address,
            "TENSORSTORE_GCS_HTTP_VERSION": "v1",
            "TENSORSTORE_GCS_BACKEND": "gcs",
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
            # Orbax asks the real service for a bucket's layout if it can find credentials.
            "GOOGLE_APPLICATION_CREDENTIALS": "/no/such/file",
            "CLOUDSDK_API_ENDPOINT_OVERRIDES_STORAGE": f"{address}/storage/v1/",
        }
