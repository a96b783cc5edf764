"""WMT20 quality estimation: the Pearson correlation of a model's scores with people's ratings."""

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from labse_jax.errors import UserError, require
from labse_jax.evaluation import language_identity
from labse_jax.evaluation.report import Encode, Projections, Report, TableRow, find_files
from labse_jax.formats.lines import read_lines
from labse_jax.languages import canonical_language
from labse_jax.models.unit_vectors import unit_rows

# Gives each kind of embedding that a model has, by name, as [sentences, dimension].
EncodeKinds = Callable[[list[str]], Mapping[str, np.ndarray]]
# Gives a score for each (source, translation).
ScorePairs = Callable[[list[tuple[str, str]]], np.ndarray]

_COLUMNS = ("original", "translation", "z_mean")
_BOOTSTRAP_SAMPLES = 1000


@dataclass(frozen=True)
class RatedTranslations:
    """The machine translations of one language pair, such as `en-de`, with their `z_mean`."""

    pair: str
    sources: list[str]
    translations: list[str]
    ratings: np.ndarray

    @property
    def languages(self) -> list[str]:
        """The source's and the translations' language code."""
        return self.pair.split("-")


def read(data: str, languages: Sequence[str] = (), split: str = "test") -> list[RatedTranslations]:
    """Reads the files named like `test20.ende.df.short.tsv`, up to three levels below `data`.

    If `languages` are given, only the pairs that have one of them are read.
    """
    wanted = {canonical_language(code) for code in languages}
    sets = []
    for path in find_files(data, f"{split}*.????.df.short.tsv*", depth=3):
        codes = os.path.basename(path).split(".")[1]
        source, target = codes[:2], codes[2:]
        if not wanted or wanted & {source, target}:
            sets.append(_read_file(path, f"{source}-{target}"))
    require(sets, f"{data} has no {split} file for {', '.join(languages)}")
    return sorted(sets, key=lambda rated: rated.pair)


def _read_file(path: str, pair: str) -> RatedTranslations:
    """Reads one file by splitting at tabs. A CSV reader would join rows at an opening quote."""
    numbered_lines = enumerate(read_lines(path), 1)
    rows = ((number, line.split("\t")) for number, line in numbered_lines if line.strip())
    number, header = next(rows, (1, []))
    names = [name.strip().lower() for name in header]
    require(
        set(_COLUMNS) <= set(names),
        f"{path}, line {number}: expected a tab-separated header with {', '.join(_COLUMNS)}",
    )
    sources, translations, ratings = [], [], []
    for number, cells in rows:
        try:
            row = dict(zip(names, cells, strict=True))
            rating = float(row["z_mean"])
        except ValueError:
            rating = math.nan
        if not math.isfinite(rating):
            raise UserError(
                f"{path}, line {number}: expected {len(names)} columns, and a number as z_mean"
            )
        sources.append(row["original"].strip())
        translations.append(row["translation"].strip())
        ratings.append(rating)
    require(len(set(ratings)) > 2, f"{path}: a correlation needs different ratings")
    return RatedTranslations(pair, sources, translations, np.array(ratings))


def texts_and_languages(sets: Sequence[RatedTranslations]) -> tuple[list[str], list[str]]:
    """Lists each set's sources and then its translations, and the language of each of those."""
    texts: list[str] = []
    languages: list[str] = []
    for rated in sets:
        for side, language in zip(
            (rated.sources, rated.translations), rated.languages, strict=True
        ):
            texts += side
            languages += [language] * len(side)
    return texts, languages


def pair_cosines(sets: Sequence[RatedTranslations], vectors: np.ndarray) -> list[np.ndarray]:
    """Computes each set's source-translation cosines from embeddings of `texts_and_languages`."""
    set_ends = np.cumsum([2 * len(rated.sources) for rated in sets])
    cosines = []
    for of_set in np.split(unit_rows(vectors), set_ends[:-1]):
        sources, translations = np.split(of_set, 2)
        cosines.append(np.vecdot(sources, translations))
    return cosines


def pearson(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Computes Pearson's correlation along the last axis."""
    left = left - left.mean(axis=-1, keepdims=True, dtype=np.float64)
    right = right - right.mean(axis=-1, keepdims=True, dtype=np.float64)
    scale = np.sqrt(np.vecdot(left, left) * np.vecdot(right, right))
    return np.vecdot(left, right) / np.maximum(scale, 1e-30)


def evaluate(
    sets: Sequence[RatedTranslations],
    encode_kinds: EncodeKinds,
    other_model: Encode | None,
    score_pairs: ScorePairs | None = None,
) -> tuple[Report, Projections]:
    """Correlates a model's scores with the ratings, and probes its embeddings for their language.

    Args:
        sets: The rated translations.
        encode_kinds: The model. A translation's score is the cosine of the `meaning` embeddings if
            it has those, or else of its only ones.
        other_model: A model to compare it with, by a paired bootstrap.
        score_pairs: If given, this scores the translations in place of the cosine.

    Returns:
        The report, and a sample of the embeddings in two dimensions.
    """
    texts, languages = texts_and_languages(sets)
    sample = language_identity.balanced_sample(texts, languages)
    sample_languages = np.array(languages)[sample]
    if score_pairs:
        scores = [
            score_pairs(list(zip(rated.sources, rated.translations, strict=True))) for rated in sets
        ]
        sample_embeddings = encode_kinds([texts[index] for index in sample])
    else:
        embeddings = encode_kinds(texts)
        scores = pair_cosines(sets, embeddings.get("meaning", next(iter(embeddings.values()))))
        sample_embeddings = {kind: vectors[sample] for kind, vectors in embeddings.items()}

    correlations = _bootstrap_correlations(sets, scores)
    tables = {"correlation": _rows_with_intervals(sets, "r", correlations)}
    notes = [f"Low and high bound 95% of {_BOOTSTRAP_SAMPLES:,} bootstrap samples."]
    if other_model:
        other_scores = pair_cosines(sets, other_model(texts))
        tables["comparison"] = _comparison_rows(sets, correlations, other_scores)
        notes.append("The comparison is paired: both models are scored on the same samples.")
    tables["language identity"] = language_identity.probe_table(sample_embeddings, sample_languages)
    notes.append(
        "Language identity is a linear probe's accuracy; it also picks up each set's topics."
    )

    score_name = "word match" if score_pairs else "cosine"
    title = f"Quality estimation: Pearson correlation of the {score_name} with z_mean"
    points = {
        kind: language_identity.principal_components(vectors)
        for kind, vectors in sample_embeddings.items()
    }
    return Report("qe", "r", title, tables, notes), Projections(points, sample_languages)


def _bootstrap_correlations(
    sets: Sequence[RatedTranslations], scores: Sequence[np.ndarray]
) -> np.ndarray:
    """Correlates scores with ratings, on the data and on bootstrap samples with a fixed seed.

    Returns:
        [sets + 1, 1 + samples]. The last row is the mean over sets, and the first column is for
        the data as it is.
    """
    random = np.random.default_rng(0)
    correlations = []
    for rated, set_scores in zip(sets, scores, strict=True):
        size = len(set_scores)
        resamples = random.integers(size, size=(_BOOTSTRAP_SAMPLES, size))
        indices = np.vstack([np.arange(size), resamples])
        correlations.append(pearson(set_scores[indices], rated.ratings[indices]))
    return np.vstack([correlations, np.mean(correlations, axis=0)])


def _rows_with_intervals(
    sets: Sequence[RatedTranslations], column: str, values: np.ndarray
) -> list[TableRow]:
    """Makes a row of each set's estimate and 95% interval, from values [sets + 1, 1 + samples]."""
    labels = [*(rated.pair for rated in sets), "mean"]
    estimates = values[:, 0].tolist()
    lows, highs = np.quantile(values[:, 1:], [0.025, 0.975], axis=1).tolist()
    return [
        {"pair": label, column: estimate, "low": low, "high": high}
        for label, estimate, low, high in zip(labels, estimates, lows, highs, strict=True)
    ]


def _comparison_rows(
    sets: Sequence[RatedTranslations], correlations: np.ndarray, other_scores: Sequence[np.ndarray]
) -> list[TableRow]:
    """Makes rows of the gain in correlation over another model, with paired bootstrap intervals."""
    other_correlations = _bootstrap_correlations(sets, other_scores)
    gains = _rows_with_intervals(sets, "gain", correlations - other_correlations)
    return [
        {"pair": row["pair"], "other_r": other, **row}
        for row, other in zip(gains, other_correlations[:, 0].tolist(), strict=True)
    ]
