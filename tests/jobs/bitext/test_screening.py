from pathlib import Path

import numpy as np
import pytest

import labse_jax
from labse_jax.bitext.active_learning import best_value_for_cost
from labse_jax.jobs.bitext import embedding
from labse_jax.jobs.filtering.screening import Screening
from labse_jax.model_folders.static import static_model
from labse_jax.model_folders.writer import save_model
from labse_jax.tokens.tokenizer import RESERVED, Tokenizer
from tests.samples import cipher_pairs

PAIRS = cipher_pairs(4000, words=300)
# The first 200 are translations.
SOURCES = [text for text, _ in PAIRS[:2000]]
TARGETS = [text for _, text in PAIRS[:200] + PAIRS[2200:]]


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    """Tables that give a word and its translation one row, but for some noise."""
    words = (zip(a.split(), b.split(), strict=True) for a, b in PAIRS)
    lexicon = dict(word for sentence in words for word in sentence)
    lexicon = {b: a for a, b in lexicon.items()}
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("screening")
    tokenizer = Tokenizer.from_pieces([*RESERVED, *lexicon.values(), *lexicon])
    rows = random.normal(size=(len(lexicon), 64))
    table = np.vstack([np.zeros((len(RESERVED), 64)), rows, rows])
    for name, noise in {"teacher": 0.05, "student": 0.4, "poor": 1.1}.items():
        own = np.float32(table + noise * random.normal(size=table.shape))
        save_model(static_model(own, tokenizer), str(folder / name))
    return folder


@pytest.mark.parametrize(("share", "least"), [(None, 0.95), (1.0, 0.99)])
def test_screened_filtering_decides_as_the_teacher_does(models, monkeypatch, share, least):
    monkeypatch.setattr(embedding, "PAIRS_AT_ONCE", 64)
    pairs = [*zip(SOURCES[:400], TARGETS, strict=False)]
    whole, screened = (
        labse_jax.judge(pairs, model=models / "teacher", **screen)
        for screen in ({}, {"screen": models / "student", "screen_share": share})
    )
    assert np.mean([a.keep == b.keep for a, b in zip(whole, screened, strict=True)]) > least


def test_a_screened_filter_knows_how_often_a_poor_student_errs(models, write):
    pairs = write("pairs.tsv", map("\t".join, zip(SOURCES[:500], TARGETS, strict=False)))
    kept = []
    for screen in ({}, {"screen": models / "poor", "screen_share": 0.1}):
        given = {"model": models / "teacher", "output": "out.tsv", **screen}
        facts = labse_jax.jobs.filter(str(pairs), **given).facts
        kept.append(set(Path("out.tsv").read_text().splitlines()))
    assert facts["Rows scored by the teacher"] == pytest.approx(0.1 * 500, rel=0.2)
    estimate = facts["Estimated disagreements with the teacher"]
    assert estimate == pytest.approx(len(kept[0] ^ kept[1]), rel=0.5)


def test_the_teacher_spends_its_budget_at_the_threshold_that_ratings_set(
    models, write, monkeypatch
):
    pairs = write("pairs.tsv", map("\t".join, zip(SOURCES[:600], TARGETS, strict=False)))
    rated = [f"{a}\t{b}\tgood" for a, b in PAIRS[3000:3060]]
    rated += [f"{a}\t{b}\tbad" for a, b in zip(SOURCES[900:960], TARGETS[900:], strict=False)]
    options = {"model": models / "teacher", "output": "out.tsv", "rated": write("rated.tsv", rated)}
    cuts, run_round = [], Screening.run_round
    monkeypatch.setattr(
        Screening, "run_round", lambda self, cut, x: cuts.append(cut) or run_round(self, cut, x)
    )
    kept = []
    for screen in ({}, {"screen": models / "poor", "screen_share": 0.4}):
        facts = labse_jax.jobs.filter(pairs, **options, **screen).facts
        kept.append(set(Path("out.tsv").read_text().splitlines()))
    assert cuts == [pytest.approx(float(facts["Threshold"]))] * 3
    assert len(kept[0]) > 150 and len(kept[0] ^ kept[1]) <= 0.05 * 600


@pytest.mark.parametrize("pairs", [[("", "a")], [PAIRS[0]], [PAIRS[0]] * 3 + [("", "")]])
def test_a_few_rows_can_be_screened(models, pairs):
    verdicts = labse_jax.judge(pairs, model=models / "teacher", screen=models / "student")
    assert [verdict.keep for verdict in verdicts] == [
        verdict.keep for verdict in labse_jax.judge(pairs, model=models / "teacher")
    ]


def test_the_rows_that_are_worth_most_for_their_cost_fill_the_room():
    random = np.random.default_rng(1)
    worths, costs = random.uniform(size=(40, 1000)), random.uniform(10, 200, (40, 1000))
    costs[:, :100] = 0
    rows = best_value_for_cost(lambda: zip(np.log(worths), costs, strict=True), costs.sum() / 4)
    is_read = np.array([np.isin(np.arange(1000), own) for own in rows])
    assert costs[is_read].sum() == pytest.approx(costs.sum() / 4, rel=0.02)
    values = worths / (costs + 1)
    assert costs[is_read].all() and values[is_read].min() >= values[~is_read & (costs > 0)].max()


def test_a_share_without_a_student_is_refused(command, write):
    status, _, errors = command("mine", write("a", SOURCES), "a", "--screen_share=0.1")
    assert status and "need --screen" in errors
