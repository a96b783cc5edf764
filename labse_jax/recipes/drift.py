"""Measures what training has cost the starting model: how far its sentence embeddings drifted."""

import dataclasses
import logging
from collections.abc import Collection
from importlib import resources
from typing import Any

import numpy as np

from labse_jax.config.settings import Settings
from labse_jax.data.shards import PreparedGroup
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.languages import UNKNOWN
from labse_jax.model_folders.model import Model
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.recipes.outcome import Outcome

# In benchmarks/ranking_choices.py, XLM-R learns at 8e-5 and collapses at 2e-4.
_MAX_SAFE_LEARNING_RATE = 1e-4
# The threshold of the warning about drift, set by judgement.
_MIN_HARMLESS_COSINE = 0.95
# The usual rate for tuning a finished sentence encoder, and the best for a masked language model
# in benchmarks/ranking_choices.py.
_ENCODER_RATE, _MASKED_LM_RATE = 2e-5, 8e-5
# Up to this width, as in `models/small.gin`, the shipped rates suit a trained model too.
_SMALL_WIDTH, _MAX_SHIPPED_LEARNING_RATE = 256, 2e-3
_SENTENCES_PER_LANGUAGE = 32
_OTHER_LANGUAGES = "other languages"

log = logging.getLogger(__name__)


def usual_learning_rate(start: Model) -> float:
    """Returns the peak learning rate for training all layers of a large trained model."""
    return _MASKED_LM_RATE if start.is_only_pretrained else _ENCODER_RATE


def with_safe_rates(settings: Settings, start: Model, shipped: Collection[str]) -> Settings:
    """Lowers the learning rates of a shipped gin file, which would erase a large trained model.

    Args:
        settings: The run's.
        start: The model of `--init`.
        shipped: The gin names that the user has not set. No others are changed.
    """
    if start.config.width <= _SMALL_WIDTH:
        return settings
    rate = usual_learning_rate(start)
    safe: dict[str, Any] = {}
    if settings.ranking.learning_rate > _MAX_SAFE_LEARNING_RATE:
        safe["Ranking.learning_rate"] = rate
    if (settings.ranking.table_learning_rate or 0) > _MAX_SAFE_LEARNING_RATE:
        safe["Ranking.table_learning_rate"] = None
    if max(settings.pretraining.learning_rates) > _MAX_SAFE_LEARNING_RATE:
        safe["Pretraining.learning_rates"] = (rate,) * len(settings.pretraining.learning_rates)
    safe = {
        name: value
        for name, value in safe.items()
        if name in shipped and name in settings.bindings()
    }
    for name, value in safe.items():
        log.info("%s is %s, since the run starts from a trained model", name, value)
    return settings.changed(safe) if safe else settings


def warn_of_high_learning_rate(setting: str, learning_rate: float, start: Model) -> None:
    """Logs a warning if the learning rate of a gin `setting` is too high for a trained model."""
    is_small = start.config.width <= _SMALL_WIDTH
    if learning_rate > (_MAX_SHIPPED_LEARNING_RATE if is_small else _MAX_SAFE_LEARNING_RATE):
        log.warning(
            "%s is %g, a learning rate for random weights: it can erase what --init knows within "
            "a few steps. To tune a finished model, use adapt.gin, or a rate near 2e-5",
            setting,
            learning_rate,
        )


def add_drift_report(start: Model, outcome: Outcome) -> Outcome:
    """Adds the cosines between the old and the new model's embeddings, and warns of regressions.

    The outcome of a meaning head or a student is returned as it is, since their embeddings lie
    in another space.
    """
    groups = [group for group in outcome.groups if isinstance(group, PreparedGroup)]
    if not (groups and isinstance(outcome.model, Model)):
        return outcome
    samples = _held_out_sentences(groups) | {_OTHER_LANGUAGES: _probe_sentences(groups)}
    drift = _measure_drift(start, outcome.model, samples)
    _warn_of_regressions(start, drift[-1]["mean_cosine"], outcome.held_out)
    return dataclasses.replace(outcome, moved=drift)


def _measure_drift(old: Model, new: Model, samples: dict[str, list[str]]) -> list[dict[str, Any]]:
    """Returns, for each sample, the mean and least cosine between the two models' embeddings."""
    texts = [text for sample in samples.values() for text in sample]
    old_embeddings = unit_rows(TextEmbedder(old, "float32").embed(texts)[0])
    new_embeddings = unit_rows(TextEmbedder(new, "float32").embed(texts)[0])
    all_cosines = (old_embeddings * new_embeddings).sum(axis=1)
    ends = np.cumsum([len(sample) for sample in samples.values()])
    return [
        {
            "text": name,
            "sentences": len(cosines),
            "mean_cosine": float(cosines.mean()),
            "least_cosine": float(cosines.min()),
        }
        for name, cosines in zip(samples, np.split(all_cosines, ends[:-1]), strict=True)
    ]


def _warn_of_regressions(
    start: Model, other_languages_cosine: float, held_out: list[dict[str, Any]]
) -> None:
    """Warns if untrained languages drifted far, or if held-out accuracy fell on any pair."""
    # A model that has only been pretrained has no sentence embeddings worth keeping.
    if other_languages_cosine < _MIN_HARMLESS_COSINE and not start.is_only_pretrained:
        log.warning(
            "In other languages the new embeddings have a cosine of only %.2f to the old: embed "
            "stored text again, and check those languages with `eval`",
            other_languages_cosine,
        )
    worse = [row["pair"] for row in held_out if row.get("after", 0) < row.get("before", 0)]
    if worse:
        log.warning("The new model is worse than --init on %s", ", ".join(worse))


def _held_out_sentences(groups: list[PreparedGroup]) -> dict[str, list[str]]:
    """Returns the first held-out sentences of each language that the run trained on."""
    samples: dict[str, list[str]] = {}
    for group in groups:
        sides = zip(*group.held_out[:_SENTENCES_PER_LANGUAGE], strict=True)
        for number, (language, texts) in enumerate(zip(group.languages, sides, strict=False), 1):
            name = f"{group.name} side {number}" if language == UNKNOWN else language
            samples[name] = [*samples.get(name, ()), *texts][:_SENTENCES_PER_LANGUAGE]
    return samples


def _probe_sentences(groups: list[PreparedGroup]) -> list[str]:
    """Returns the model-written sentences of `probe.tsv` in languages that were not trained.

    If the run trained on all of its languages, it returns all of them.
    """
    trained = {language.partition("_")[0] for group in groups for language in group.languages}
    lines = (resources.files(__package__) / "probe.tsv").read_text("utf-8").splitlines()
    probe = [line.split("\t") for line in lines]
    untrained = [text for language, text in probe if language not in trained]
    return untrained or [text for _, text in probe]
