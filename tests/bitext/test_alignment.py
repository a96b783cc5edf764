import numpy as np
import pytest

from labse_jax.bitext.alignment import EmbeddedDocument, aligned_groups, first_pass
from labse_jax.bitext.alignment.documents import pair_documents
from labse_jax.bitext.alignment.lattice import Lattice, groups_near
from tests.bitext.plain import unit


def make_documents(shapes, seed=0):
    """Makes two documents whose groups have these shapes, and those groups."""
    random = np.random.default_rng(seed)
    sides, groups = ([], []), []
    for shape in shapes:
        meanings = unit(random.normal(size=(max(shape), 96)))
        lengths = random.integers(40, 120, len(meanings))
        groups.append(
            tuple(tuple(range(len(s), len(s) + n)) for s, n in zip(sides, shape, strict=True))
        )
        for side, size in zip(sides, shape, strict=True):
            for members in np.array_split(np.arange(len(meanings)), size) if size else ():
                vector = unit(meanings[members].sum(axis=0)) + 0.05 + random.normal(0, 0.035, 96)
                side.append((unit(vector), lengths[members].sum()))
    source, target = (
        EmbeddedDocument(*(np.array(column, np.float32) for column in zip(*side, strict=True)))
        for side in sides
    )
    return source, target, groups


def align(source, target, **options):
    """The sentence indices of each group."""
    groups = aligned_groups(source, target, **options)
    return [(tuple(group.source), tuple(group.target)) for group in groups]


def mixed_shapes(count, seed):
    kinds = [(1, 1)] * 12 + [(1, 2), (2, 1), (1, 3), (3, 1), (1, 0), (0, 1)]
    return [kinds[at] for at in np.random.default_rng(seed).integers(len(kinds), size=count)]


@pytest.mark.parametrize("seed", range(5))
def test_groups_are_found_and_hold_each_sentence_once_in_order(seed):
    source, target, expected = make_documents(mixed_shapes(80, seed), seed)
    found = align(source, target)
    assert len(set(found) & set(expected)) >= 0.97 * len(expected)
    for side, document in enumerate((source, target)):
        assert [at for group in found for at in group[side]] == list(range(len(document.lengths)))


def test_the_banded_search_finds_the_full_searchs_path_across_long_omissions(monkeypatch):
    shapes = [(0, 1)] * 200 + mixed_shapes(500, 1) + [(1, 0)] * 400 + mixed_shapes(500, 2)
    source, target, expected = make_documents(shapes)
    full = align(source, target)
    monkeypatch.setattr(first_pass, "_FULL_SEARCH_CELLS", 10**9)
    assert set(full) == set(align(source, target))
    assert len(set(full) & set(expected)) >= 0.97 * len(expected)


def test_the_cells_searched_grow_linearly_with_the_length():
    def cells(count):
        first_column, last_column = first_pass._search_band(*make_documents([(1, 1)] * count)[:2])
        return (last_column - first_column).sum()

    assert cells(6000) < 11 * cells(600)


def test_one_sentence_and_none():
    source, target, _ = make_documents([(1, 1)])
    assert align(source, target) == [((0,), (0,))]
    empty = EmbeddedDocument(target.vectors[:0], target.lengths[:0])
    assert align(source, empty) == [((0,), ())]


def test_documents_without_a_translation_stay_unpaired():
    texts = [make_documents(mixed_shapes(15, seed), seed) for seed in range(8)]
    sources, targets = [t[0] for t in texts[:6]], [t[1] for t in texts[:1:-1]]
    weights = [[np.ones(len(x.lengths)) for x in side] for side in (sources, targets)]
    pairs = pair_documents(sources.__getitem__, targets.__getitem__, weights)
    assert set(pairs) == {(2, 5), (3, 4), (4, 3), (5, 2)}


@pytest.mark.parametrize("distinct", [1, 3])
def test_repeated_lines_are_aligned_with_themselves(distinct):
    vectors = make_documents([(1, 1)] * distinct)[0].vectors[np.arange(1500) % distinct]
    document = EmbeddedDocument(vectors, np.full(1500, 30, np.float32))
    assert align(document, document) == [((at,), (at,)) for at in range(1500)]


def test_unrelated_documents_and_unreadable_sentences_stay_alone():
    source, target, _ = make_documents([(1, 1)] * 40)
    other = make_documents([(1, 1)] * 40, seed=1)[1]
    by_chance = [group.confidence for group in aligned_groups(source, other) if group.is_pair]
    assert len(by_chance) <= 4 and max(by_chance, default=0) < 0.9
    source.vectors[7] = target.vectors[7] = 0
    assert {((7,), ()), ((), (7,)), ((8,), (8,))} <= set(align(source, target))


def test_groups_keep_to_their_limit():
    source, target, _ = make_documents(mixed_shapes(60, 3))
    assert max(len(x) for group in align(source, target, max_group=2) for x in group) == 2


@pytest.mark.parametrize("seed", range(3))
def test_marginals_and_the_viterbi_path_are_those_of_listing_every_path(seed):
    shapes = np.array([(1, 0), (0, 1), (1, 1), (2, 1), (1, 2)])
    groups = groups_near(np.array([(0, 0), (1, 2), (4, 3)]), shapes, 2)
    scores = np.random.default_rng(seed).normal(size=len(groups))

    def paths(point):
        if point == (4, 3):
            yield []
        for at, (a, b, c, d) in enumerate(groups.tolist()):
            if (a, c) == point:
                yield from ([at, *rest] for rest in paths((b, d)))

    every = list(paths((0, 0)))
    weights = np.exp([scores[path].sum() for path in every])
    shares = [weights[[at in path for path in every]].sum() for at in range(len(groups))]
    marginals, log_partition = Lattice(groups).marginals(scores)
    np.testing.assert_allclose(marginals * np.exp(log_partition), shares)
    assert Lattice(groups).viterbi(scores).tolist() == every[weights.argmax()]
