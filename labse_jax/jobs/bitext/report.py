"""A page that shows what each score is worth, so that a person can choose a threshold."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labse_jax.bitext.selection import as_written, is_copy
from labse_jax.jobs.bitext.options import Facts
from labse_jax.jobs.pages import write_page

_BANDS = 14
_BARS_PER_BAND = 5
_SAMPLES = 5


@dataclass(frozen=True)
class ScoreReport:
    """What the page shows.

    Attributes:
        title: Its heading.
        facts: The command's counts.
        score_name: What kind of score it is.
        scores: Those of all pairs, or of an even sample.
        kept: Whether each of those pairs was written.
        texts: Gives the two sides of the pair that has `scores[i]`.
        threshold: Drawn in the histogram, if there is one.
        template: A page that extends the plain one.
        template_values: What that page shows besides.
        precisions: The estimated precision down to each pair, if they come best first.
        stride: How many pairs each of the scores stands for.
    """

    title: str
    facts: Facts
    score_name: str
    scores: np.ndarray
    kept: np.ndarray
    texts: Callable[[int], tuple[str, str]]
    threshold: float | None
    template: str = "scores.html"
    template_values: Mapping[str, Any] = field(default_factory=dict)
    precisions: np.ndarray | None = None
    stride: int = 1


def score_name(margin: str) -> str:
    """Names the score that a value of `--margin` gives."""
    return "cosine" if margin == "absolute" else f"{margin} margin"


def _edges(scores: np.ndarray) -> np.ndarray:
    """Chooses round edges for the bands of scores. Outliers join the first and the last band."""
    low, high = np.quantile(scores, [0.001, 0.999], method="nearest")
    wanted = max(high - low, 0.1) / _BANDS
    unit = 10 ** math.floor(math.log10(wanted))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= wanted)
    return (np.arange(math.floor(low / step), math.floor(high / step) + 2) * step).round(6)


def _bins(scores: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Returns each score's bin, with the two outer bins open-ended."""
    return np.searchsorted(edges[1:-1], scores, "right")


def _bands(report: ScoreReport, scores: np.ndarray, edges: np.ndarray) -> list[dict[str, Any]]:
    """Describes each band of scores, from the best: its counts, and a few random pairs."""
    random, band_of = np.random.default_rng(0), _bins(scores, edges)
    bands = []
    for band in np.unique(band_of)[::-1]:
        rows = np.flatnonzero(band_of == band)
        shown = random.choice(rows, min(_SAMPLES, len(rows)), replace=False)
        samples = [
            {"score": scores[at], "kept": report.kept[at], "texts": report.texts(at)}
            for at in sorted(shown.tolist(), key=lambda at: -scores[at])
        ]
        bands.append(
            {
                "low": min(edges[band], scores[rows].min()),
                "high": max(edges[band + 1], scores[rows].max()),
                "pairs": len(rows) * report.stride,
                "at_least": int((band_of >= band).sum()) * report.stride,
                "samples": [{**sample, "copy": is_copy(*sample["texts"])} for sample in samples],
            }
        )
    return bands


def _precisions(report: ScoreReport, scores: np.ndarray, cuts: np.ndarray) -> list[Any]:
    """Returns the points of the estimated precision's curve, with x from 0 to 1."""
    if report.precisions is None:
        return []
    counts = np.searchsorted(-scores, -cuts, "right")
    return [(at / (len(cuts) - 1), report.precisions[n - 1]) for at, n in enumerate(counts) if n]


def _histogram(report: ScoreReport, scores: np.ndarray, edges: np.ndarray) -> dict[str, Any]:
    """Lays out the histogram of the scores, with positions and heights from 0 to 1."""
    fine = np.linspace(edges[0], edges[-1], (len(edges) - 1) * _BARS_PER_BAND + 1).round(6)
    bar_of = _bins(scores, fine)
    counts = np.bincount(bar_of, minlength=len(fine) - 1) * report.stride
    kept = np.bincount(bar_of[report.kept], minlength=len(counts)) * report.stride
    # On a square-root scale, or the few translations would vanish beside the many other candidates.
    heights = np.sqrt(counts / counts.max())

    def position(score: float) -> float:
        return float((score - edges[0]) / (edges[-1] - edges[0]))

    levels = np.unique((counts.max() * np.array([1 / 16, 1 / 4, 9 / 16, 1])).round().clip(1))
    return {
        "bars": [
            {"low": low, "high": high, "pairs": int(n), "height": height, "kept": k / max(n, 1)}
            for low, high, n, k, height in zip(fine, fine[1:], counts, kept, heights, strict=False)
        ],
        "ticks": [(position(edge), edge) for edge in edges],
        "levels": [(math.sqrt(level / counts.max()), int(level)) for level in levels],
        "precisions": _precisions(report, scores, fine),
        "threshold": None if report.threshold is None else position(report.threshold),
    }


def write_report(report: ScoreReport, path: str) -> None:
    """Renders the report as one HTML page."""
    scores, details = as_written(report.scores), {}
    if len(scores):
        edges = _edges(scores)
        details = {
            "histogram": _histogram(report, scores, edges),
            "bands": _bands(report, scores, edges),
        }
    write_page(
        path,
        report.template,
        title=report.title,
        facts=report.facts,
        name=report.score_name,
        **details,
        **report.template_values,
    )
