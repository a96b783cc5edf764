"""Measures the filter on languages that it was not fitted to.

python -m benchmarks.filter.cross_validation DATA FOLDER [--encoder NAME ...]

Each corpus is judged as `filter` would judge a file of it, with the default threshold.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.filter import fit
from benchmarks.filter.inputs import Inputs, corpora
from benchmarks.filter.pairs import CRITICAL
from labse_jax.bitext.judging.mismatches import MAX_SHOWN
from labse_jax.bitext.judging.model import PairModel
from labse_jax.bitext.judging.scorer import Scorer, default_threshold, take_rows
from labse_jax.bitext.weights import Features
from labse_jax.display.tables import plain_table

FOLDS = 4
_WRONG, _EVERY_FAULT = ["A", "L"], ["A", "L", "T", "MT", "E"]


class Judged(NamedTuple):
    """For each pair: its score, and whether it is kept in its corpus and among the clean alone."""

    scores: np.ndarray
    kept: np.ndarray
    kept_if_clean: np.ndarray


def _judge_file(model: PairModel, table: Features) -> tuple[np.ndarray, np.ndarray]:
    spans = np.zeros((len(table["rule"]), 2, MAX_SHOWN, 2), np.int32)
    scorer = Scorer(model, [((), table)], 1)
    batch = scorer(scorer.in_context(table | {"value_spans": spans, "word_spans": spans}, ()))
    threshold = default_threshold(model, [batch])
    return batch.scores, batch.passes & (batch.scores >= threshold)


def judge(
    inputs: Inputs, model: PairModel, encoder: str, held_out: np.ndarray, found: Judged
) -> None:
    """Judges each held-out corpus, and writes its rows of `found`."""
    for rows in corpora(inputs.pairs):
        if not held_out[rows[0]]:
            continue
        if "style" in model.weights:
            table = take_rows(inputs.table, rows) | fit.learnt_columns(inputs, model.weights, rows)
            table["familiarity"] = fit.familiarity(inputs, model.weights, rows)
        else:
            table = take_rows(inputs.text_table | inputs.other_cosines[encoder], rows)
        found.scores[rows], found.kept[rows] = _judge_file(model, table)
        is_clean = np.array(
            [inputs.pairs[x].label == "valid" and not inputs.pairs[x].original for x in rows]
        )
        found.kept_if_clean[rows[is_clean]] = _judge_file(model, take_rows(table, is_clean))[1]


def cross_validate(inputs: Inputs, name: str) -> dict[str, Judged]:
    """Returns the held-out judgements of a classifier, for each encoder that it serves."""
    folds, size = fit.language_folds(inputs.pairs, FOLDS), len(inputs.pairs)
    encoders = ["LaBSE"] if name == "labse" else inputs.other_cosines
    found = {
        x: Judged(np.zeros(size), np.zeros(size, bool), np.zeros(size, bool)) for x in encoders
    }
    for fold in range(FOLDS):
        model = fit.fit(inputs, folds != fold, name)
        for encoder, own in found.items():
            judge(inputs, model, encoder, folds == fold, own)
    return found


def _field(inputs: Inputs, name: str) -> np.ndarray:
    return np.array([getattr(pair, name) for pair in inputs.pairs])


def rated_figures(inputs: Inputs, scores: np.ndarray, kept: np.ndarray) -> dict[str, str]:
    """ParaCrawl's AUCs, as means over its languages, its shares kept, and REFreSD's AUC."""
    sources, labels = _field(inputs, "source"), _field(inputs, "label")
    crawls = [rows for rows in corpora(inputs.pairs) if sources[rows[0]] == "paracrawl"]

    def mean_auc(faults: list[str]) -> str:
        chosen = (rows[np.isin(labels[rows], ["valid", *faults])] for rows in crawls)
        return f"{np.mean([roc_auc_score(labels[x] == 'valid', scores[x]) for x in chosen]):.3f}"

    is_crawl, is_refresd = sources == "paracrawl", sources == "refresd"
    return {
        "auc_wrong": mean_auc(_WRONG),
        "auc_every_fault": mean_auc(_EVERY_FAULT),
        "valid_kept": f"{kept[is_crawl & (labels == 'valid')].mean():.1%}",
        "wrong_kept": f"{kept[is_crawl & np.isin(labels, _WRONG)].mean():.1%}",
        "refresd_auc": f"{roc_auc_score(labels[is_refresd] == 'valid', scores[is_refresd]):.3f}",
    }


def demetr_figures(inputs: Inputs, kept: np.ndarray) -> dict[str, str]:
    """The share of each kind of DEMETR's pairs that is rejected."""
    kinds = np.where(_field(inputs, "source") == "demetr", _field(inputs, "kind"), "")
    groups = {
        "sound": ["sound"],
        "critical": list(CRITICAL),
        **{x: [x] for x in (*CRITICAL, "minor")},
    }
    return {name: f"{1 - kept[np.isin(kinds, own)].mean():.1%}" for name, own in groups.items()}


def clean_figures(inputs: Inputs, found: Judged) -> Iterator[dict[str, str]]:
    """For each source of clean text, what is kept of it, and of the faults that were mixed in."""
    sources, labels = _field(inputs, "source"), _field(inputs, "label")
    is_clean = (labels == "valid") & [not pair.original for pair in inputs.pairs]
    is_spoiled = ~np.isin(labels, ["valid", "misaligned"])
    for source in sorted(set(sources) - {"paracrawl", "refresd", "demetr"}):
        own = sources == source
        files = [rows[is_clean[rows]] for rows in corpora(inputs.pairs) if own[rows[0]]]
        shares = np.array([found.kept_if_clean[rows].mean() for rows in files])
        yield {
            "source": source,
            "clean_kept": f"{shares.mean():.1%}",
            "languages_at_95": f"{(shares >= 0.95).sum()} of {len(shares)}",
            "among_faults": f"{found.kept[own & is_clean].mean():.1%}",
            "misaligned_kept": f"{found.kept[own & (labels == 'misaligned')].mean():.1%}",
            "spoiled_kept": f"{found.kept[own & is_spoiled].mean():.1%}",
        }


def report(inputs: Inputs, name: str, found: Judged) -> None:
    print(f"\n{name}\n{plain_table([rated_figures(inputs, found.scores, found.kept)])}")
    print(f"Rejected of DEMETR\n{plain_table([demetr_figures(inputs, found.kept)])}")
    print(plain_table(list(clean_figures(inputs, found))), flush=True)


def main() -> None:
    inputs, _ = fit.inputs_from_arguments(__doc__)
    bicleaner = np.array([float(x.kind) if x.source == "paracrawl" else 0 for x in inputs.pairs])
    baselines = {"cosine": inputs.table["cosine"], "bicleaner": bicleaner}
    print(
        plain_table(
            [{"score": x, **rated_figures(inputs, y, y >= 0.7)} for x, y in baselines.items()]
        )
    )
    for name in ("labse", "any"):
        for encoder, found in cross_validate(inputs, name).items():
            report(inputs, f"The classifier `{name}` with {encoder}", found)


if __name__ == "__main__":
    main()
