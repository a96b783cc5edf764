import json
from pathlib import Path

import numpy as np
import pytest

import labse_jax
from tests.bitext.plain import unit
from tests.dictionary import sentences
from tests.samples import CASES

ROWS = sentences(40)
ENGLISH, GERMAN, FRENCH = ([row[code] for row in ROWS] for code in ("en", "de", "fr"))


@pytest.mark.parametrize(("queries", "size", "k"), [(1, 3, 5), (7, 20_000, 5), (2100, 50, 1)])
def test_search_equals_sorting_all_cosines(queries, size, k):
    random = np.random.default_rng(size)
    left, right = random.normal(size=(queries, 12)), random.normal(size=(size, 12))
    cosines = unit(left) @ unit(right).T
    found = labse_jax.search(left, right, top_k=k, model="never loaded")
    assert [[hit.index for hit in hits] for hits in found] == np.argsort(-cosines)[:, :k].tolist()
    np.testing.assert_allclose([hits[0].score for hits in found], cosines.max(axis=1), atol=1e-5)


def test_approximate_search_finds_planted_neighbours():
    corpus = np.random.default_rng(0).normal(size=(3000, 64))
    found = labse_jax.search(corpus[:20] + 0.05, corpus, top_k=2, search="approximate")
    assert [hits[0].index for hits in found] == list(range(20))


def test_search_takes_text_on_either_side_and_blanks_keep_their_places(dictionary_folder):
    model = labse_jax.SentenceEncoder(dictionary_folder)
    for corpus in (["", *GERMAN], model.encode(["", *GERMAN])):
        found = labse_jax.search([ENGLISH[4], "", FRENCH[9]], corpus, top_k=100, model=model)
        assert [hits[0].index for hits in found[::2]] == [5, 10]
        assert list(map(len, found)) == [40, 0, 40]
    assert labse_jax.search(ENGLISH[:1], [], model=model) == [[]]


@pytest.mark.parametrize(
    ("queries", "message"),
    [(np.ones((1, 3)), "3 wide"), (np.full((2, 4), np.nan), r"queries\[0\]"), ("text", "a list")],
)
def test_search_refuses_what_it_cannot_compare(queries, message):
    with pytest.raises(labse_jax.UserError, match=message):
        labse_jax.search(queries, np.ones((2, 4)))


def test_mine_takes_vectors_in_memory(dictionary_folder):
    model = labse_jax.SentenceEncoder(dictionary_folder)
    expected = labse_jax.mine(ENGLISH, GERMAN[::-1], model)
    assert sorted(x[1:] for x in expected) == [(at, 39 - at) for at in range(40)]
    for targets in (GERMAN[::-1], model.encode(GERMAN[::-1])):
        found = labse_jax.mine(model.encode(ENGLISH), targets, model)
        assert sorted(x[1:] for x in found) == sorted(x[1:] for x in expected)


def test_mine_takes_folders_and_one_language_of_a_corpus(dictionary_folder, write):
    write("corpus/en/0.txt", ENGLISH)
    write("corpus/de/0.txt", GERMAN[:10])
    write("corpus/de/1.txt", GERMAN[10:])
    write("corpus/de/style.css", ["p { color: red }"])
    shards = ["en/0.txt", "de/0.txt", "de/1.txt"]
    write("corpus/corpus.json", [json.dumps({"format": 1, "shards": shards})])
    for sides in (("en=corpus", "de=corpus"), ("en=corpus/en", "de=corpus/de")):
        result = labse_jax.jobs.mine(*sides, output="a,b", model=dictionary_folder)
        found = zip(*(Path(name).read_text("utf-8").splitlines() for name in "ab"), strict=True)
        assert set(found) == set(zip(ENGLISH, GERMAN, strict=True))
        assert result.facts["Target lines"] == 40
    with pytest.raises(labse_jax.UserError, match="has text in en, de"):
        labse_jax.jobs.mine("corpus", "corpus", output="a,b", model=dictionary_folder)


def test_filter_lists_what_each_excluded_row_matches(dictionary_folder, write):
    corpus = write("in.tsv", map("{}\t{}".format, ENGLISH, GERMAN))
    tests = write("a.txt", [FRENCH[5]]), write("b.tsv", [f"Something else.\t{GERMAN[7]}"])
    options = {"exclude": tests, "rejected": "gone.tsv", "model": dictionary_folder}
    assert labse_jax.jobs.filter(f"en-de={corpus}", output="out.tsv", **options).rows == 38
    assert [line.split("\t")[3] for line in Path("gone.tsv").read_text("utf-8").splitlines()] == [
        f"excluded: translation of a.txt, line 1: {FRENCH[5]}",
        f"excluded: copy of b.tsv, line 1: {GERMAN[7]}",
    ]


def test_filter_can_keep_one_row_of_a_template(model_folder):
    lines = (CASES / "filter/near-duplicates.en-de.tsv").read_text("utf-8").splitlines()
    pairs = [line.split("\t") for line in lines]
    pairs.append([pairs[0][0], "Sie sehen die erste Seite der 40 Treffer, also Nummer 1."])
    options = {"languages": ("en", "de"), "model": model_folder, "threshold": 0}
    assert all(verdict.keep for verdict in labse_jax.judge(pairs, **options))
    found = labse_jax.judge(pairs, drop_near_duplicates=True, **options)
    assert [verdict.reason for verdict in found] == ["", *["near_duplicate"] * 9, ""]
