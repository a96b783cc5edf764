"""Small files on which `filter` once went wrong, with the released LaBSE and default settings."""

import pytest

import labse_jax
from tests.samples import CASES

pytestmark = pytest.mark.peers


@pytest.fixture(scope="module")
def explanations():
    model = labse_jax.SentenceEncoder()

    def judge(name):
        lines = (CASES / f"filter/{name}.tsv").read_text("utf-8").splitlines()
        pairs = [line.split("\t") for line in lines]
        return [x.explanation() for x in labse_jax.judge(pairs, name[-5:].split("-"), model)]

    return judge


@pytest.mark.parametrize(
    "name",
    [
        "good.en-bg",
        "number-conventions.en-fr",
        "number-conventions.en-ja",
        "ui-strings.en-de",
        "ui-strings.en-ja",
        "matching-tags.en-de",
        "close-language-rejected.da-nb",
        "false-duplicates.en-de",
    ],
)
def test_good_pairs_are_kept(explanations, name):
    assert set(explanations(name)) == {""}


@pytest.mark.parametrize(
    ("name", "reasons"),
    [
        ("false-duplicates-2.en-de", [""] * 6 + ["mojibake", ""]),
        ("quantity-changed.en-de", ["numbers"] * 10),
        ("names-changed.en-de", ["names"] * 4 + ["addresses"] * 2),
        ("negation.en-de", ["meaning"] * 4),
        ("close-language-kept.en-cs", ["wrong_language"] * 4),
        ("codepage.en-tr", ["mojibake"] * 3),
    ],
)
def test_bad_pairs_go_for_their_own_reason(explanations, name, reasons):
    assert [text.partition(":")[0] for text in explanations(name)] == reasons


def test_broken_interface_strings_go(explanations):
    # The third row has right for left, which LaBSE's token states hardly tell apart.
    lost, translated, _, opposite = explanations("broken-strings.en-de")
    assert lost == "placeholders: %d ≠ ∅" and translated.startswith("placeholders: {name}")
    assert opposite == "meaning: Open ≠ schließen"


def test_the_reason_names_the_words(explanations):
    assert explanations("quantity-changed.en-de")[2] == "numbers: 5 mg ≠ 5 g"
    assert explanations("names-changed.en-de")[0] == "names: Lisbon ≠ Madrid"
    assert "nicht" in explanations("negation.en-de")[0]


def test_a_fault_beyond_the_encoders_window_is_seen():
    english = " ".join(f"Room {n} is on floor {n % 7}, by door {n + 3}." for n in range(10, 35))
    german = " ".join(f"Raum {n} ist im Stock {n % 7}, an Tür {n + 3}." for n in range(10, 35))
    endings = "Das Hotel gehört Frau Keller.", "Bitte füttern Sie niemals unsere wilden Pferde."
    pairs = [(f"{english} The hotel belongs to Mrs Keller.", f"{german} {x}") for x in endings]
    right, wrong = labse_jax.judge(pairs, ("en", "de"), threshold=1)
    assert right.score > 2 * wrong.score
    assert any(x.side == 1 and x.start > len(german) for x in wrong.mismatch)
