import os

os.environ.update(
    NO_GCE_CHECK="true",
    TPU_SKIP_MDS_QUERY="1",
    JAX_PLATFORMS="cpu",
    JAX_NUM_CPU_DEVICES="8",
    TF_CPP_MIN_LOG_LEVEL="3",
    EPATH_USE_TF="0",
)

import platform
import subprocess
import tempfile
from pathlib import Path

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

# Tests share compiled programs with each other, and leave none in the home folder.
_COMPILED = tempfile.TemporaryDirectory()
os.environ.update(
    JAX_COMPILATION_CACHE_DIR=_COMPILED.name, JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS="0.3"
)


@pytest.fixture(scope="session")
def public_data():
    if not os.environ.get("LABSE_JAX_DATA"):
        pytest.skip("LABSE_JAX_DATA does not name a folder of public data")
    return Path(os.environ["LABSE_JAX_DATA"])


@pytest.fixture(scope="session")
def why_no_tpu_compiler():
    """None if libtpu is installed. Any failure but its absence from the index is an error."""
    from tests.samples import ROOT

    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return "libtpu needs Linux on x86-64"
    launcher = ROOT / "launch" / "local.sh"
    result = subprocess.run([launcher, "plan"], capture_output=True, text=True)
    if "libtpu was not found" in result.stderr:
        assert result.returncode == 1 and "--skip_plan" in result.stderr
        return "the package index does not serve libtpu"
    assert "--tpu" in result.stderr, result.stderr
    return None


@pytest.fixture
def tpu_compiler(why_no_tpu_compiler):
    if why_no_tpu_compiler:
        pytest.skip(why_no_tpu_compiler)


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    from labse_jax.model_folders.writer import save_model
    from tests.samples import tiny_model

    folder = tmp_path_factory.mktemp("tiny") / "model"
    save_model(tiny_model(), str(folder))
    return folder


class _Bucket(MemoryFileSystem):
    protocol = "gs"
    root_marker = ""
    cachable = False

    @classmethod
    def _strip_protocol(cls, path):
        return path.removeprefix("gs://").strip("/")


@pytest.fixture
def bucket():
    """Stands in for Cloud Storage, in memory."""
    fsspec.register_implementation("gs", _Bucket, clobber=True)
    yield _Bucket()
    _Bucket.store.clear()
    _Bucket.pseudo_dirs[:] = [""]


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, and gives its status, output and errors."""
    from labse_jax.cli.main import main

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture(scope="session")
def dictionary_folder(tmp_path_factory):
    """A model that knows the translations of `tests.dictionary`."""
    from labse_jax.model_folders.writer import save_model
    from tests.dictionary import dictionary_model

    folder = tmp_path_factory.mktemp("dictionary") / "model"
    save_model(dictionary_model(), str(folder))
    return folder
