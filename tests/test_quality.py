"""The released LaBSE with default settings, on small fixed samples that people labelled.

Each floor is a few points under the sample's figure, which varies a little with the precision.
"""

import json

import numpy as np
import pytest
from scipy.stats import mannwhitneyu

import labse_jax
from labse_jax.evaluation import bucc
from labse_jax.formats.lines import read_lines

pytestmark = pytest.mark.peers


def f1(found, gold):
    return 200 * len(found & gold) / (len(found) + len(gold))


def table(path):
    return [line.split("\t") for line in read_lines(str(path))]


def test_mine_finds_buccs_pairs_among_other_sentences(public_data):
    (task,) = bucc.read(str(public_data / "bucc2018"), ["de"])
    gold = sorted(task.gold)[:60]
    sides = []
    for side, texts in enumerate((task.sources, task.targets)):
        translated = {pair[side] for pair in task.gold}
        others = [text for at, text in enumerate(texts) if at not in translated]
        sides.append([texts[pair[side]] for pair in gold] + others[::100][:240])
    found = {(match.source, match.target) for match in labse_jax.mine(*sides)}
    assert f1(found, {(at, at) for at in range(60)}) >= 93


def test_mine_finds_the_same_translations_in_news_with_early_exit(public_data):
    rows = table(public_data / "wmt-news-train" / "eng-deu.tsv.gz")[:450]
    sides = [*zip(*rows, strict=True)]
    early, full = (
        {match[1:]: match.score for match in labse_jax.mine(*sides, full_depth=full_depth)}
        for full_depth in (False, True)
    )
    assert f1(early.keys(), full.keys()) >= 98
    assert 0.005 < np.mean([abs(early[x] - full[x]) for x in early.keys() & full.keys()]) < 0.05


def test_align_finds_parices_groups(public_data):
    found, gold = set(), set()
    for name in ("n_1", "s_2", "t_1", "u_1"):
        path = public_data / "aligned" / "parice" / name
        links = labse_jax.align(*([*read_lines(f"{path}.{code}")] for code in ("en", "is")))
        found |= {(name, link.source, link.target) for link in links}
        for line in read_lines(f"{path}.gold"):
            gold.add((name, *(tuple(json.loads(side)) for side in line.split(":"))))
    assert f1({x for x in found if all(x)}, {x for x in gold if all(x)}) >= 92


def test_filter_ranks_refresds_equivalent_pairs_first(public_data):
    rows = table(public_data / "refresd" / "sentence_labels.tsv")[1::5]
    verdicts = labse_jax.judge([row[2:] for row in rows], ("en", "fr"))
    scores = np.array([verdict.score for verdict in verdicts])
    is_good = np.array([row[0] == "equivalent" for row in rows])
    wins = mannwhitneyu(scores[is_good], scores[~is_good]).statistic
    assert wins / is_good.sum() / (~is_good).sum() >= 0.85


@pytest.mark.parametrize(("code", "language"), [("fra", "fr"), ("kab", "kab")])
def test_filter_keeps_tatoebas_pairs_whether_labse_knows_the_language_or_not(
    public_data, code, language
):
    sides = (
        [*read_lines(str(public_data / f"tatoeba/v1/tatoeba.{code}-eng.{x}"))]
        for x in ("eng", code)
    )
    verdicts = labse_jax.judge([*zip(*sides, strict=True)][:150], ("en", language))
    assert np.mean([verdict.keep for verdict in verdicts]) >= 0.93
