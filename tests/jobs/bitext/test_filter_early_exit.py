"""With the released LaBSE, unrelated sides stop early, and every verdict is as at full depth."""

import codecs

import pytest

import labse_jax
from labse_jax.bitext.judging import early_exit, encoding

pytestmark = pytest.mark.peers

PAIRS = [
    (
        "The farmers brought in the wheat before the storm reached the valley.",
        "Die Bauern brachten den Weizen ein, bevor der Sturm das Tal erreichte.",
    ),
    (
        "Please restart your computer after you have installed this update.",
        "Bitte starten Sie Ihren Computer neu, nachdem Sie dieses Update installiert haben.",
    ),
    (
        "My grandmother sang old songs while she was cooking dinner.",
        "Meine Großmutter sang alte Lieder, während sie das Abendessen kochte.",
    ),
    (
        "Rising interest rates make mortgages more expensive for young families.",
        "Steigende Zinsen machen Hypotheken für junge Familien teurer.",
    ),
    (
        "The goalkeeper was injured shortly before the end of the match.",
        "Der Torwart wurde kurz vor dem Ende des Spiels verletzt.",
    ),
    (
        "Do not take these tablets if you are pregnant or breastfeeding.",
        "Nehmen Sie diese Tabletten nicht ein, wenn Sie schwanger sind oder stillen.",
    ),
]
CROSSED = [(source, PAIRS[at - 1][1]) for at, (source, _) in enumerate(PAIRS)]
NEGATED = [(PAIRS[5][0], PAIRS[5][1].replace(" nicht", ""))]


@pytest.fixture(scope="module")
def model():
    return labse_jax.SentenceEncoder()


@pytest.fixture
def stops(monkeypatch):
    """For each pair that might stop early, whether it did."""
    answers = []

    def recording(left, right):
        answers.append(early_exit.are_unrelated(left, right))
        return answers[-1]

    monkeypatch.setattr(early_exit, "_SAMPLE_ROWS", 4)
    monkeypatch.setattr(encoding, "are_unrelated", recording)
    return answers


def test_only_unrelated_sides_stop_early(model, stops, tmp_path):
    rows = PAIRS + CROSSED + NEGATED
    early = labse_jax.judge(rows, ("en", "de"), model, workdir=tmp_path)
    assert sum(stops) >= 3
    stops.clear()
    full = labse_jax.judge(rows, ("en", "de"), model, workdir=tmp_path, full_depth=True)
    assert not stops
    assert len([*tmp_path.glob("features/*")]) == 2

    assert [x.reason for x in early] == [""] * 6 + ["misaligned"] * 6 + ["meaning"]
    assert [x.reason for x in full] == [x.reason for x in early]
    assert [x.score for x in early] == pytest.approx([x.score for x in full], abs=0.01)


def test_nothing_stops_in_a_language_that_labse_lacks(model, stops):
    labse_jax.judge([(x, codecs.encode(y, "rot13")) for x, y in PAIRS + CROSSED], model=model)
    assert not stops
