import numpy as np
import pytest

from labse_jax.jobs.bitext import embedding
from tests.bitext import plain
from tests.samples import cipher_pairs

PAIRS = cipher_pairs(30)
LINES = ["\t".join(pair) for pair in PAIRS]


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(embedding, "PAIRS_AT_ONCE", 8)


@pytest.fixture(scope="module")
def vectors(encode):
    return [encode(side) for side in zip(*PAIRS, strict=True)]


@pytest.fixture(scope="module")
def cosines(vectors):
    return plain.margin_matrix(*vectors, "absolute")[1].diagonal()


@pytest.mark.parametrize("margin", ["absolute", "distance", "ratio"])
def test_every_row_gets_the_plain_score_in_order(margin, rows, write, vectors):
    expected = plain.margin_matrix(*vectors, margin)[1].diagonal()
    found = rows("score", write("p.tsv", ["alone\t", *LINES, LINES[0]]), f"--margin={margin}")
    assert [row[1:] for row in found] == [("alone", ""), *PAIRS, PAIRS[0]]
    assert [row[0] for row in found] == pytest.approx([-1, *expected, expected[0]], abs=1e-5)


def test_blank_lines_of_parallel_files_keep_their_place(rows, write):
    found = rows("score", f"{write('a', ['', 'a', 'b'])},{write('b', ['', '', 'c'])}")
    assert [row[1:] for row in found] == [("", ""), ("a", ""), ("b", "c")]


def test_columns_are_kept_and_copies_are_flagged_or_dropped(rows, write):
    spec = write("p", ["u\tThe cat.\tthe cat\tx", f"v\t{LINES[0]}\t"]) + ":2,3"
    found = rows("score", spec, "--keep_columns", "--copies=flag")
    assert [row[3:] for row in found] == [("copy", "u", "x"), ("", "v", "")]
    assert [row[1:] for row in rows("score", spec, "--threshold=-1")] == PAIRS[:1]
    assert len(rows("score", spec, "--threshold=-1", "--copies=keep")) == 2


def test_the_top_fraction_and_the_cap_hold_for_each_language_pair(rows, write, cosines):
    specs = (
        f"en-de={write('de.tsv', LINES[:10])}",
        f"en-fr={write('fr.tsv', LINES[20:])}",
        "de-en=" + write("ed.tsv", [f"{b}\t{a}" for a, b in PAIRS[10:20]]),
    )

    def best(german, french):
        kept = [*np.argsort(-cosines[:20])[:german], *20 + np.argsort(-cosines[20:])[:french]]
        order = [*range(10), *range(20, 30), *range(10, 20)]
        return [PAIRS[at] for at in order if at in kept]

    assert [row[1:] for row in rows("score", *specs, "--top_fraction=0.5")] == best(10, 5)
    assert [row[1:] for row in rows("score", *specs, "--max_per_language=7")] == best(7, 7)


@pytest.mark.parametrize("header", [[], ["Source\tTarget\tRating"]])
def test_a_rated_sample_sets_the_threshold(header, rows, write, cosines):
    ranked = np.argsort(-cosines)
    # Four of the best five are good, and no longer run reaches 80%.
    ratings = ["good", "Good", "bad", "1", "yes", "0", "bad", "good", "no"]
    rated = [f"{LINES[at]}\t{rating}" for at, rating in zip(ranked[::3], ratings, strict=False)]
    found = rows("score", write("p.tsv", LINES), f"--rated={write('r.tsv', header + rated)}")
    assert [row[1:] for row in found] == [PAIRS[at] for at in sorted(ranked[:13])]


def test_mistakes_get_one_message(command, write):
    pairs = write("p.tsv", LINES)
    for arguments, message in {
        (write("empty.tsv", []),): "empty.tsv holds no pairs",
        (write("wide.tsv", ["a\tb\tc\td"]),): "by number as FILE:3,4",
        (pairs, "--rated=" + write("r.tsv", ["a\tb\tso-so"])): "r.tsv, line 1: the last column",
        (pairs, "--target_precision=0.9"): "needs --rated",
    }.items():
        status, _, errors = command("score", *arguments)
        assert status == 1 and message in errors
