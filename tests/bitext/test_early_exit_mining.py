"""The final embeddings have planted pairs, and the early ones are the same with noise."""

import numpy as np
import pytest

from labse_jax.bitext import early_exit_mining
from labse_jax.bitext.early_exit_mining import EarlyExitMiner
from labse_jax.bitext.margins import with_decoys
from labse_jax.bitext.mixed_depth_search import MixedDepthSearch
from labse_jax.models.unit_vectors import unit_rows

SIDE, WIDTH, K, THRESHOLD = 1000, 256, 5, 0.15


@pytest.fixture(autouse=True)
def small_rounds(monkeypatch):
    monkeypatch.setattr(early_exit_mining, "_MIN_FIRST", 100)


def with_noise(random, vectors, noise):
    return unit_rows(vectors + noise * unit_rows(random.normal(size=vectors.shape)))


def planted(random, pairs):
    sources, targets = unit_rows(random.normal(size=(2, SIDE, WIDTH)))
    targets[:pairs] = with_noise(random, sources[:pairs], 0.5)
    return [sources, targets]


def mine(early, final):
    """Returns the accepted pairs, and which sentences of each side were finished."""
    search, asked = MixedDepthSearch(early, K, lambda _: None), [[], []]

    def finish(wanted):
        for own, sentences in zip(asked, wanted, strict=True):
            own += sentences.tolist()
        return [side[sentences] for side, sentences in zip(final, wanted, strict=True)]

    neighbours = EarlyExitMiner(search, finish, lambda *_: THRESHOLD).run()
    assert all(len(own) == len(set(own)) for own in asked)
    pairs, _ = with_decoys(*neighbours, "distance", "max")
    accepted = pairs.take(pairs.score >= THRESHOLD)
    return set(zip(accepted.source, accepted.target, strict=True)), np.array(search.is_finished)


def diagonal(stop, start=0):
    return {(at, at) for at in range(start, stop)}


@pytest.mark.parametrize("seed", range(3))
def test_finished_sentences_have_the_exact_cosines_in_any_order_of_arrival(seed):
    random = np.random.default_rng(seed)
    final = planted(random, 100)
    search = MixedDepthSearch([with_noise(random, x, 1) for x in final], K, lambda _: None)
    batches = [np.array_split(random.permutation(SIDE), 3) for _ in final]
    cosines = final[0] @ final[1].T
    for step in range(3):
        for side in (0, 1):
            search.add(side, batches[side][step], final[side][batches[side][step]])
        nearest, found = search.neighbours()[0]
        is_exact = search.is_finished[0][:, None] & search.is_finished[1][nearest]
        exact = np.take_along_axis(cosines, nearest, 1)
        assert is_exact.any() and found[is_exact] == pytest.approx(exact[is_exact], abs=1e-5)
        assert all(len(set(row)) == K for row in nearest)
        # The estimates are on the scale of the exact neighbours.
        assert np.median(found) == pytest.approx(np.median(np.sort(cosines)[:, -K:]), abs=0.01)
    for matches, expected in zip(search.neighbours(), (cosines, cosines.T), strict=True):
        assert (matches.nearest == np.argsort(-expected)[:, :K]).all()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("pairs", [60, 950])
def test_most_sentences_stop_whether_translations_are_rare_or_the_rule(seed, pairs):
    random = np.random.default_rng(seed)
    final = planted(random, pairs)
    accepted, is_finished = mine([with_noise(random, x, 0.5) for x in final], final)
    assert accepted == diagonal(pairs)
    assert is_finished.mean() < 0.3
    assert is_finished[:, :pairs].all() == (pairs == 60)


@pytest.mark.parametrize("easy", [0, 100])
def test_pairs_that_the_early_embeddings_do_not_show_are_all_found(easy):
    random = np.random.default_rng(0)
    final = planted(random, 300)
    accepted, is_finished = mine(planted(random, easy), final)
    assert accepted == diagonal(300)
    assert is_finished.all()


def test_sure_pairs_that_the_final_embeddings_do_not_confirm_go():
    random = np.random.default_rng(0)
    final = planted(random, 600)
    assert mine(planted(random, SIDE), final)[0] == diagonal(600)


def test_text_without_translations_is_all_finished():
    final = planted(np.random.default_rng(0), 0)
    accepted, is_finished = mine(final, final)
    assert not accepted and is_finished.all()


def test_unreadable_sentences_are_neither_finished_nor_matched():
    final = planted(np.random.default_rng(0), 40)
    early = [side.copy() for side in final]
    early[0][:10] = 0
    accepted, is_finished = mine(early, final)
    assert accepted == diagonal(40, 10)
    assert not is_finished[0, :10].any()
