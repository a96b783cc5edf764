"""Work directories of earlier releases: on one host and on two, in a bucket, and through kills."""

import itertools
import json
import shutil

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from gcsfs.core import GCSFileSystem

from labse_jax import storage
from labse_jax.model_folders.reader import load_model
from labse_jax.recipes import migration
from labse_jax.recipes.workdir import RECORD_FORMAT, read_record
from labse_jax.sharding.layout import Layout
from labse_jax.training.checkpoints import saved_steps
from tests.processes import run_command, start_hosts
from tests.storage_emulator import BUCKET, storage_emulator
from tests.stored.archives import assert_gives_stored_vectors, extract, finetune_command

LAYERS = "finetune_layers_1"


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def newest_checkpoint(workdir):
    """Every array of the train state, by its path."""
    folder = workdir / "checkpoints" / "finetune"
    path = folder / str(saved_steps(str(folder))[-1]) / "state"
    reader = ocp.PyTreeCheckpointer()
    shapes = reader.metadata(path).item_metadata.tree
    as_numpy = jax.tree.map(lambda _: ocp.RestoreArgs(restore_type=np.ndarray), shapes)
    leaves = jax.tree.leaves_with_path(reader.restore(path, restore_args=as_numpy))
    return {jax.tree_util.keystr(path): array for path, array in leaves}


def drop_full_hash(workdir):
    """Leaves the record as the first release wrote it."""
    record = json.loads((workdir / "run.json").read_text())
    full_hash = record["inputs"].pop("starting model, in full")
    (workdir / "run.json").write_text(json.dumps(record))
    return full_hash


def test_an_old_record_is_read_in_the_current_format_and_left_as_it_is(tmp_path):
    extract("finetune_1", tmp_path)
    before = contents(tmp_path)
    stored = json.loads(before["run/run.json"])
    record = read_record(f"{tmp_path}/run")
    assert record["format"] == RECORD_FORMAT
    assert record["inputs"].keys() == {"en-kab text", "starting model"}
    assert record["inputs"]["starting model"] == load_model(f"{tmp_path}/start").fingerprint()
    assert record["settings"].items() >= stored["settings"].items()
    assert record["settings"]["Corpus.validation"] == []
    assert "Ranking.steps" not in record["settings"]
    assert contents(tmp_path) == before


def test_a_sampled_hash_admits_only_its_own_model_and_then_becomes_the_full_one(
    cli, model_folder, tmp_path
):
    extract("finetune_1", tmp_path)
    full_hash = drop_full_hash(tmp_path / "run")
    before = contents(tmp_path)
    command = (*finetune_command("finetune_1", tmp_path), "--prepare_only")
    assert "its starting model differs" in cli(*command, f"--init={model_folder}")[2]
    newer_setting = "--gin_bindings=Finetuning.both_cases = True"
    assert "Finetuning.both_cases was False" in cli(*command, newer_setting)[2]
    assert contents(tmp_path) == before

    status, _, errors = cli(*command)
    assert status == 0 and "up to date" in errors
    record = json.loads((tmp_path / "run/run.json").read_text())
    assert (record["format"], record["inputs"]["starting model"]) == (RECORD_FORMAT, full_hash)
    assert "up to date" not in cli(*command)[2]


@pytest.mark.slow
def test_a_migration_that_is_killed_before_any_write_ends_the_same(tmp_path, monkeypatch):
    extract(LAYERS, tmp_path)
    stored = json.loads((tmp_path / "run/run.json").read_text())
    start = load_model(f"{tmp_path}/start")
    layout = Layout.create(devices=jax.devices()[:1])

    def migrate(name):
        migration.upgrade_files(str(tmp_path / name), stored, start, layout)

    def all_but_checkpoints(workdir):
        return {name: x for name, x in contents(workdir).items() if "checkpoints" not in name}

    whole = shutil.copytree(tmp_path / "run", tmp_path / "whole")
    migrate("whole")
    old, expected = newest_checkpoint(tmp_path / "run"), newest_checkpoint(whole)
    np.testing.assert_equal({path: expected[path] for path in old}, old)
    added = expected.keys() - old
    assert len(added) == 6 and all("row_map" in x and not expected[x].any() for x in added)

    def dying(function, calls, fatal_call):
        def call(*arguments):
            if next(calls) == fatal_call:
                raise KeyboardInterrupt
            return function(*arguments)

        return call

    for fatal_call in itertools.count():
        killed = shutil.copytree(tmp_path / "run", tmp_path / f"killed_{fatal_call}")
        with monkeypatch.context() as patch:
            calls = itertools.count()
            for module, name in (storage, "whole_file"), (migration, "_remove_folder"):
                patch.setattr(module, name, dying(getattr(module, name), calls, fatal_call))
            try:
                migrate(killed.name)
                break
            except KeyboardInterrupt:
                pass
        migrate(killed.name)
        np.testing.assert_equal(newest_checkpoint(killed), expected)
        assert all_but_checkpoints(killed) == all_but_checkpoints(whole)
    assert fatal_call > 15 and not (whole / "migration").exists()


@pytest.mark.slow
def test_a_run_that_had_only_prepared_its_text_trains_from_the_old_shards(tmp_path):
    extract("finetune_1", tmp_path)
    shutil.rmtree(tmp_path / "run/checkpoints")
    _, errors = run_command(*finetune_command("finetune_1", tmp_path))
    assert "Fitting the subwords" in errors


@pytest.mark.slow
def test_two_hosts_migrate_together(tmp_path):
    extract(LAYERS, tmp_path)
    shutil.rmtree(tmp_path / "run/model")
    for host in start_hosts(*finetune_command(LAYERS, tmp_path), devices=1):
        host.finish()
    assert_gives_stored_vectors(tmp_path)


@pytest.mark.slow
def test_a_run_in_a_bucket_is_migrated_there(tmp_path):
    extract(LAYERS, tmp_path)
    shutil.rmtree(tmp_path / "run/model")
    with storage_emulator() as environment:
        address = environment["STORAGE_EMULATOR_HOST"]
        bucket = GCSFileSystem(token="anon", endpoint_url=address, use_listings_cache=False)
        for name, content in contents(tmp_path / "run").items():
            bucket.pipe_file(f"{BUCKET}/run/{name}", content)
        workdir = f"gs://{BUCKET}/run"
        run_command(*finetune_command(LAYERS, tmp_path, 1, workdir), environment=environment)
        bucket.get(f"{BUCKET}/run/model", str(tmp_path / "run/model"), recursive=True)
        assert_gives_stored_vectors(tmp_path)
        assert not bucket.find(f"{BUCKET}/run/migration")
        _, errors = run_command(
            *finetune_command(LAYERS, tmp_path, 2, workdir), environment=environment
        )
        assert "resuming from step" in errors
