"""What training has cost the model that it started from."""

import dataclasses
import logging
from importlib import resources
from typing import Any

import numpy as np

from labse_jax.data.shards import Prepared
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.languages import UNKNOWN
from labse_jax.model_folders.model import Model
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.recipes.outcome import Outcome

_HIGHEST_TUNING_RATE = 2e-4
_SENTENCES = 32
_OTHERS = "other languages"
_LEAST_HARMLESS_COSINE = 0.95

log = logging.getLogger(__name__)


def check_rate(name: str, rate: float) -> None:
    if rate > _HIGHEST_TUNING_RATE:
        log.warning(
            "%s is %g, a learning rate for random weights: it can erase what --init knows within "
            "a few steps. To tune a finished model, use adapt.gin, or a rate near 2e-5",
            *(name, rate),
        )


def with_damage(start: Model, outcome: Outcome) -> Outcome:
    """Adds how far vectors moved, and warns of losses. Heads and students make new spaces."""
    groups = [group for group in outcome.groups if isinstance(group, Prepared)]
    if not (groups and isinstance(outcome.model, Model)):
        return outcome
    samples = _samples(groups)
    texts = [text for sample in samples.values() for text in sample]
    old, new = (
        unit_rows(TextEmbedder(model, "float32").embed(texts)[0])
        for model in (start, outcome.model)
    )
    ends = np.cumsum([len(sample) for sample in samples.values()])
    moved: list[dict[str, Any]] = [
        {
            "text": name,
            "sentences": len(own),
            "mean_cosine": float(own.mean()),
            "least_cosine": float(own.min()),
        }
        for name, own in zip(samples, np.split((old * new).sum(axis=1), ends), strict=False)
    ]
    # A model that has only been pretrained has no sentence vectors worth keeping.
    cosine, is_finished = moved[-1]["mean_cosine"], "mlm_bias" not in start.params
    if cosine < _LEAST_HARMLESS_COSINE and is_finished:
        log.warning(
            "In other languages the new vectors have a cosine of only %.2f to the old: embed "
            "stored text again, and check those languages with `eval`",
            cosine,
        )
    if worse := [
        row["pair"] for row in outcome.held_out if row.get("after", 0) < row.get("before", 0)
    ]:
        log.warning("The new model is worse than --init on %s", ", ".join(worse))
    return dataclasses.replace(outcome, moved=moved)


def _samples(groups: list[Prepared]) -> dict[str, list[str]]:
    """Held-out text by language, and last the probe's sentences in all other languages."""
    samples: dict[str, list[str]] = {}
    for group in groups:
        sides = zip(*group.held_out[:_SENTENCES], strict=True)
        for number, (code, texts) in enumerate(zip(group.languages, sides, strict=False), 1):
            name = f"{group.name} side {number}" if code == UNKNOWN else code
            samples[name] = [*samples.get(name, ()), *texts][:_SENTENCES]
    trained = {code.partition("_")[0] for group in groups for code in group.languages}
    probe = (resources.files(__package__) / "probe.tsv").read_text("utf-8").splitlines()
    rows = [line.split("\t") for line in probe]
    others = [row for row in rows if row[0] not in trained] or rows
    return samples | {_OTHERS: [text for _, text in others]}
