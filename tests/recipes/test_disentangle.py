import json

import numpy as np
import pytest

from labse_jax import SentenceEncoder, UserError
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.recipes.disentangle import text as head_text
from labse_jax.training.stopping import EarlyStopping
from tests.bitext.plain import unit
from tests.samples import cipher_pairs, weights_of, write_pairs

PAIRS = cipher_pairs(300)
TEXTS = [text for pair in PAIRS[:20] for text in pair]


@pytest.fixture
def train(cli, model_folder, tmp_path, monkeypatch):
    monkeypatch.setattr(head_text, "PAIRS_PER_FILE", 100)
    pairs = write_pairs(tmp_path / "pairs.tsv", PAIRS)

    def run(name, *bindings, gin="disentangle_paper.gin", languages="en-de="):
        small = ("batch_size = 64", "learning_rate = 0.03", "patience = 2", *bindings)
        return cli(
            *(
                "train",
                f"--gin_file={gin}",
                f"--init={model_folder}",
                f"--pairs={languages}{pairs}",
            ),
            *(f"--gin_bindings=Disentangling.{binding}" for binding in small),
            *(
                f"--gin_bindings=Disentangling.cache = '{tmp_path}/cache'",
                f"--workdir={tmp_path / name}",
            ),
            *("--gin_bindings=Run.checkpoint_every = 10", "--gin_bindings=Run.log_every = 5"),
        )

    return run


def rows_of(workdir):
    return [json.loads(line) for line in (workdir / "metrics.jsonl").read_text().splitlines()]


@pytest.mark.slow
def test_it_stops_early_keeps_the_best_head_and_resumes_to_the_same_one(
    train, tmp_path, monkeypatch
):
    status, output, errors = train("whole")
    assert status == 0 and "cross_reconstruction" in output, errors
    rows = rows_of(tmp_path / "whole")
    losses = [row["held_out_loss/total"] for row in rows if "held_out_loss/total" in row]
    assert np.argmin(losses) == len(losses) - 3 > 3
    assert "term/separation" in rows[0]
    results = json.loads((tmp_path / "whole/results.json").read_text())
    assert results["held_out"][-1] == {"term": "total", "loss": pytest.approx(min(losses))}

    observe = EarlyStopping.observe

    def interrupt_after_step_15(self, step, *rest):
        observe(self, step, *rest)
        if step >= 15:
            raise KeyboardInterrupt

    monkeypatch.setattr(TextEmbedder, "embed", lambda *_: pytest.fail("embedded twice"))
    with monkeypatch.context() as patch:
        patch.setattr(EarlyStopping, "observe", interrupt_after_step_15)
        assert train("broken")[0] == 130
    assert "resuming from step 10" in train("broken")[2]
    assert "resuming" not in train("broken")[2]
    assert weights_of(tmp_path / "broken") == weights_of(tmp_path / "whole")
    assert "holds a different run" in train("broken", "method = 'dream'")[2]


@pytest.mark.parametrize("name", ["dream", "meat"])
def test_a_baseline_gives_a_model_with_a_language_map_of_its_own(name, train, tmp_path):
    assert train("run", "max_epochs = 2", gin=f"disentangle_{name}.gin")[0] == 0
    encoder = SentenceEncoder.load(tmp_path / "run", "float32")
    original, meaning, language = encoder.split(TEXTS)
    np.testing.assert_allclose(unit(meaning), encoder.encode(TEXTS), atol=1e-5)
    assert not np.allclose(meaning + language, original, atol=1e-2)


@pytest.mark.parametrize(
    "bindings", [("vectors = 'embedding'",), ("layers = 1", "pooling = 'mean'")], ids=str
)
def test_the_closed_form_leaves_no_language_mean_and_survives_saving(
    bindings, train, model_folder, tmp_path
):
    assert train("run", "start = 'closed_form'", "max_epochs = 0", *bindings)[0] == 0
    SentenceEncoder.load(tmp_path / "run").save(tmp_path / "copy")
    encoder = SentenceEncoder.load(tmp_path / "copy", "float32")
    sides = [encoder.split(side) for side in zip(*PAIRS, strict=True)]
    before, after = (np.linalg.norm((sides[0][at] - sides[1][at]).mean(axis=0)) for at in (0, 1))
    assert after < 0.2 * before
    np.testing.assert_allclose(sides[0].meaning + sides[0].language, sides[0].original, atol=1e-4)
    if len(bindings) == 1:
        start = SentenceEncoder.load(model_folder, "float32")
        np.testing.assert_allclose(encoder.split(TEXTS).original, start.encode(TEXTS), atol=1e-5)
        with pytest.raises(UserError, match="no meaning head"):
            start.split(TEXTS)


def test_mistakes_are_found_before_any_work(train, tmp_path):
    assert "name them" in train("run", languages="")[2]
    assert "some, not all, of separation" in train("run", "without = ['adversarial']")[2]
    assert "has 2 layers, not 3" in train("run", "layers = 3")[2]
    assert not (tmp_path / "run").exists()
