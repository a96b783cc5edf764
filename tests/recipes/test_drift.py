import json

import numpy as np
import pytest

from labse_jax import SentenceEncoder
from labse_jax.config.gin_files import load_settings
from labse_jax.data.shards import PreparedGroup
from labse_jax.recipes.drift import add_drift_report, warn_of_high_learning_rate, with_safe_rates
from labse_jax.recipes.outcome import RetrievalOutcome
from tests.processes import run_command
from tests.samples import TINY_GIN, cipher_pairs, tiny_model, write_pairs


def test_drifted_embeddings_and_a_lower_accuracy_are_reported(caplog):
    held_out = cipher_pairs(5)
    group = PreparedGroup("", "en-de", ("en", "de"), [9], {}, held_out, 0)
    rows = [{"pair": "en-de", "before": 90.0, "after": 80.0}]
    start, other = tiny_model(), tiny_model(seed=1)
    add_drift_report(start, RetrievalOutcome(other, [group], []))
    del start.params["mlm_bias"]
    same = add_drift_report(start, RetrievalOutcome(start, [group], []))
    assert [row["least_cosine"] for row in same.moved] == pytest.approx([1] * 3, abs=1e-5)
    assert not caplog.text
    changed = add_drift_report(start, RetrievalOutcome(other, [group], rows))
    assert [row["text"] for row in changed.moved] == ["en", "de", "other languages"]
    assert "worse than --init on en-de" in caplog.text and "embed stored text" in caplog.text
    assert f"{changed.moved[0]['mean_cosine']:.3f}" in changed.format_summary(had_start=True)


@pytest.mark.slow
def test_a_run_that_harms_the_validation_pairs_keeps_its_best_step(model_folder, tmp_path):
    """It learns a lexicon, while in the validation pairs every word stands for itself."""
    pairs = write_pairs(tmp_path / "pairs.tsv", cipher_pairs(200))
    texts = [text for _, text in cipher_pairs(60, seed=1)]
    development = write_pairs(tmp_path / "dev.tsv", [(text, text[:-1]) for text in texts])
    bindings = "Run.stages = ['rank']", "Ranking.steps = 12", "Run.evaluate_every = 4"
    _, errors = run_command(
        *("train", f"--gin_file={TINY_GIN}", f"--init={model_folder}", f"--pairs=en-de={pairs}"),
        *(f"--gin_bindings={x}" for x in (*bindings, "Ranking.learning_rate = 0.3")),
        *(f"--validation=en-de={development}", f"--workdir={tmp_path}/run"),
    )
    assert "a learning rate for random weights" in errors and "too few to show" in errors
    rows = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    name = "held_out_accuracy/en-de_validation"
    curve = {row["step"]: row[name] for row in rows if name in row}
    assert [*curve] == [0, 4, 8, 12] and curve[12] < max(curve.values())
    results = json.loads((tmp_path / "run/results.json").read_text())
    assert results["held_out"][-1]["after"] == max(curve.values())
    old, new = (SentenceEncoder.load(x).encode(texts) for x in (model_folder, tmp_path / "run"))
    assert np.allclose(old, new, atol=1e-5) == (curve[0] > max(curve[4], curve[8]))


def test_a_large_start_lowers_the_shipped_rates_and_not_the_users(tmp_path):
    def rates(files, bindings=(), saved=None, width=512):
        settings, config = load_settings(files, bindings, {}, saved)
        ranking = with_safe_rates(settings, tiny_model(width=width), config["shipped"]).ranking
        return ranking.learning_rate, ranking.table_learning_rate

    own = tmp_path / "own.gin"
    own.write_text('include "cpu_small.gin"\nRanking.table_learning_rate = 5e-3\n')
    _, config = load_settings(["cpu_small.gin"], [], {})
    assert rates(["cpu_small.gin"]) == rates(["cpu_small.gin"], saved=config) == (8e-5, None)
    assert rates([str(own)]) == (8e-5, 5e-3)
    assert rates(["cpu_small.gin"], ["Ranking.learning_rate = 1e-3"])[0] == 1e-3
    assert rates(["cpu_small.gin"], width=16) == (1e-3, 5e-3)
    # A run that an earlier release began goes on as it did.
    del config["shipped"]
    assert rates(["cpu_small.gin"], saved=config) == (1e-3, 5e-3)


@pytest.mark.parametrize(
    ("width", "rate", "warns"), [(16, 1e-3, False), (16, 0.01, True), (512, 1e-3, True)]
)
def test_the_rates_that_ship_for_a_small_model_get_no_warning(caplog, width, rate, warns):
    warn_of_high_learning_rate("Ranking.learning_rate", rate, tiny_model(width=width))
    assert ("can erase" in caplog.text) == warns
