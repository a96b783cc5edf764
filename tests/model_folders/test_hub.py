import huggingface_hub
import pytest

from labse_jax import UserError
from labse_jax.model_folders import hub
from labse_jax.model_folders.reader import load_model


def failing_hub(monkeypatch, copy):
    """Makes downloads fail. `copy` is the folder of an earlier download, or None."""

    def snapshot_download(name, allow_patterns, tqdm_class, local_files_only=False):
        if not local_files_only:
            raise RuntimeError("503 Service Unavailable\nand a page of advice")
        if copy is None:
            raise FileNotFoundError(name)
        return str(copy)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)


def test_a_downloaded_model_outlasts_a_failing_hub(monkeypatch, tmp_path, caplog):
    failing_hub(monkeypatch, tmp_path)
    assert hub.locate("some/model") == tmp_path
    assert "503 Service Unavailable" in caplog.text


def test_without_a_copy_the_hub_s_cause_is_given(monkeypatch):
    failing_hub(monkeypatch, None)
    with pytest.raises(UserError, match=r"some/model is not a folder.*Unavailable$"):
        hub.locate("some/model")


def test_an_architecture_is_refused_before_its_weights_are_fetched(monkeypatch, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "t5"}')
    requested = []

    def snapshot_download(name, allow_patterns, tqdm_class):
        requested.extend(allow_patterns)
        return str(tmp_path)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", snapshot_download)
    with pytest.raises(UserError, match=r"'t5' is not supported, only bert or .*modernbert"):
        load_model("some/model")
    assert requested and not any("safetensors" in pattern for pattern in requested)
