import json
import shutil

import numpy as np
import pytest

from labse_jax.model_folders.reader import load_model
from tests import reference
from tests.processes import Command, run_command
from tests.samples import TINY_GIN, cipher_pairs, write_pairs


@pytest.mark.slow
def test_it_equals_dense_adamw_but_for_the_decay_of_unused_embeddings(model_folder, tmp_path):
    pairs = write_pairs(tmp_path / "pairs.tsv", cipher_pairs(200))

    def train(name, *more):
        bindings = "Run.stages = ['rank']", "Ranking.steps = 5", "Ranking.weight_decay = 1.0", *more
        return (
            *("train", f"--gin_file={TINY_GIN}", f"--init={model_folder}", f"--pairs={pairs}"),
            *(f"--gin_bindings={binding}" for binding in bindings),
            f"--workdir={tmp_path / name}",
        )

    for run in Command(*train("some")), Command(*train("all", "Ranking.whole_table = True")):
        run.finish()
    used = json.loads((tmp_path / "some/vocabulary/rows_in_use.json").read_text())["rows"]
    start, some, dense = (
        load_model(str(path)).params for path in (model_folder, tmp_path / "some", tmp_path / "all")
    )
    reference.assert_trees_close(
        (some["table"][used], some["encoder"]), (dense["table"][used], dense["encoder"])
    )
    assert np.abs(some["table"][used] - start["table"][used]).max() > 0.01
    unused = [np.delete(params["table"], used, axis=0) for params in (start, some, dense)]
    np.testing.assert_array_equal(unused[1], unused[0])
    assert len(unused[0]) > 60 and np.abs(unused[2]).sum() < 0.99 * np.abs(unused[0]).sum()

    # As a release that always trained the whole embedding matrix left it.
    shutil.rmtree(tmp_path / "all/vocabulary")
    record = json.loads((tmp_path / "all/run.json").read_text())
    del record["settings"]["Ranking.whole_table"]
    record["format"] = 1
    record["inputs"]["starting model, in full"] = record["inputs"].pop("starting model")
    (tmp_path / "all/run.json").write_text(json.dumps(record))
    assert "resuming from step 5" in run_command(*train("all", "Ranking.steps = 6"))[1]
