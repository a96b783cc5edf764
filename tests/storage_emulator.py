"""Cloud Storage on loopback."""

import contextlib
from http.server import HTTPServer
from unittest import mock

from gcp_storage_emulator.handlers import objects
from gcp_storage_emulator.server import create_server

from tests.processes import free_port

BUCKET = "runs"
_download = objects.download


def _download_with_generation(request, response, storage):
    """TensorStore needs this header, which the real service sends and the emulator does not."""
    with contextlib.suppress(objects.NotFound):
        found = storage.get_file_obj(request.params["bucket_name"], request.params["object_id"])
        response["x-goog-generation"] = found["generation"]
    _download(request, response, storage)


@contextlib.contextmanager
def storage_emulator():
    """Yields the environment that sends every client there, with no look-up of credentials."""
    port = free_port()
    address = f"http://127.0.0.1:{port}"
    with (
        mock.patch.object(objects, "download", _download_with_generation),
        # A checkpoint opens dozens of connections at once.
        mock.patch.object(HTTPServer, "request_queue_size", 512),
        create_server("127.0.0.1", port, in_memory=True, default_bucket=BUCKET),
    ):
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
