"""The outcome of a run: the trained model, and its results on held-out text."""

import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from labse_jax import storage
from labse_jax.data.shards import PreparedGroup
from labse_jax.display.tables import plain_table
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.translation_model import TranslationModel
from labse_jax.models.encoder import Params
from labse_jax.recipes.held_out import HeldOutRetrieval
from labse_jax.sharding import hosts

_BASELINE_FORMAT = 1
DRIFT_HEADING = "Embedding drift: the cosine between old and new embeddings, which is 1 for none"


class GroupSummary(NamedTuple):
    """What a model card says of a language or pair that was not prepared as shards."""

    name: str
    languages: tuple[str, ...]
    size: int


@dataclass(frozen=True)
class Outcome:
    """What a recipe returns. Each subclass describes one kind of held-out results.

    Attributes:
        model: The trained model.
        groups: The text that it was trained on.
        held_out: The results, with a row for each language pair, objective or loss term.
        examples: A few held-out sentences, with what the model retrieves for them.
        moved: The cosines between the starting model's embeddings and the new ones.
        heading: The title of the results in the terminal.
        explanation: Their description in the model card.
    """

    model: Model | TranslationModel
    groups: Sequence[PreparedGroup | GroupSummary]
    held_out: list[dict[str, Any]]
    examples: list[dict[str, Any]] = field(default_factory=list)
    moved: list[dict[str, Any]] = field(default_factory=list)

    heading: ClassVar[str]
    explanation: ClassVar[str]

    def format_results(self, had_start: bool) -> str:
        """Formats the held-out results as a table. `had_start` says whether there was `--init`."""
        return plain_table(self.held_out)

    def format_summary(self, had_start: bool) -> str:
        """Formats the held-out results and the embedding drift, with headings, for a terminal."""
        if self.held_out:
            summary = f"{self.heading}\n{self.format_results(had_start)}"
        else:
            summary = "Too little text was held out to measure on; see Corpus.held_out_fraction."
        if self.moved:
            summary += f"\n\n{DRIFT_HEADING}\n{plain_table(self.moved)}"
        return summary


class RetrievalOutcome(Outcome):
    """The outcome of ranking or fine-tuning: retrieval accuracy before and after."""

    heading = "Held-out accuracy (%): the nearest sentence is the translation"
    explanation = (
        "Percent of held-out sentences whose translation is found, before and after training."
    )

    def format_results(self, had_start: bool) -> str:
        """Formats the accuracies as a table. Without `--init`, "before" is called "untrained"."""
        labels = {} if had_start else {"before": "untrained", "after": "trained"}
        rows = [{labels.get(key, key): row[key] for key in row} for row in self.held_out]
        return plain_table(rows)


class MaskedOutcome(Outcome):
    """The outcome of pretraining alone: the loss and accuracy of MLM and TLM."""

    heading = "Masked tokens in held-out text"
    explanation = "Loss, and accuracy in percent, of predicting masked tokens in held-out text."


class HeadOutcome(Outcome):
    """The outcome of training a meaning head: each term of its loss."""

    heading = "The head's loss on held-out pairs"
    explanation = "The meaning head's loss on held-out pairs."


class StudentOutcome(Outcome):
    """The outcome of distillation: the student's and the teacher's accuracy and speed."""

    heading = "Held-out accuracy (%), and sentences a second"
    explanation = (
        "Percent of held-out sentences whose translation is found, or in monolingual text the "
        "teacher's nearest sentence; and sentences a second on the machine that trained it."
    )


class TranslationOutcome(Outcome):
    """The outcome of training a translation model: BLEU and chrF."""

    heading = "Translations of held-out sentences"
    explanation = "The scores of its translations of held-out sentences."


def baseline_accuracy(workdir: str, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    """Returns the held-out accuracy before training, from `baseline.json` or else by measuring.

    Every host must call this, since `measure` may run on all devices.
    """
    path = f"{workdir}/baseline.json"
    is_stored = storage.exists(path)
    # No host may write the file before all have looked for it.
    hosts.wait_for_all("baseline")
    if is_stored:
        return dict(storage.read_versioned(path, _BASELINE_FORMAT)["accuracy"])
    accuracy = measure()
    if hosts.is_first():
        storage.write_json(path, {"format": _BASELINE_FORMAT, "accuracy": accuracy})
    return accuracy


def evaluate_retrieval(
    model: Model,
    groups: Sequence[PreparedGroup],
    baseline: dict[str, float],
    retrieval: HeldOutRetrieval,
    params: Params,
) -> RetrievalOutcome:
    """Measures the final held-out retrieval accuracy, and tabulates it beside the baseline's.

    Args:
        model: The trained model, on the host.
        groups: The text that it was trained on.
        baseline: Each sample's accuracy before training.
        retrieval: The held-out and validation samples.
        params: The model's parameters as they are on the devices, the frozen ones included.

    Returns:
        An outcome with a row for each language pair, their mean if there are several, and then a
        row for each validation sample.
    """
    accuracies, examples = retrieval.accuracies_and_examples(params)
    rows: list[dict[str, Any]] = [
        {
            "pair": sample.name,
            "held_out": len(sample.pairs),
            "before": baseline[sample.name],
            "after": accuracies[sample.name],
        }
        for sample in retrieval.samples
    ]
    group_names = {group.name for group in groups}
    group_rows = [row for row in rows if row["pair"] in group_names]
    if len(group_rows) > 1:
        mean = {
            "pair": "mean",
            "held_out": None,
            "before": statistics.fmean(row["before"] for row in group_rows),
            "after": statistics.fmean(row["after"] for row in group_rows),
        }
        rows.insert(len(group_rows), mean)
    return RetrievalOutcome(model, groups, rows, examples)
