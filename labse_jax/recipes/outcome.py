"""What a run has made: its model with a card, and its results."""

import dataclasses
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar

from labse_jax import __version__, storage
from labse_jax.config.settings import Run
from labse_jax.data.shards import Prepared
from labse_jax.display.tables import markdown_table, markdown_text, plain_table
from labse_jax.languages import UNKNOWN
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.translation_model import TranslationModel, save_translation_model
from labse_jax.model_folders.writer import save_model
from labse_jax.models.encoder import Params
from labse_jax.recipes.context import Context
from labse_jax.recipes.disentangle.pair_vectors import Counted
from labse_jax.recipes.held_out import HeldOutRetrieval
from labse_jax.recipes.workdir import RESULTS
from labse_jax.sharding import hosts

FORMAT = 1
_MOVED = "How far old vectors moved: their cosine to the new ones, which is 1 if not at all"
_LOCAL_NAMES = (
    "Corpus.pairs",
    "Corpus.mono",
    "Corpus.replay",
    "Corpus.validation",
    "Vocabulary.file",
    "Run.init",
    "Ranking.miner",
    "Disentangling.cache",
    "Translation.selected",
)


@dataclass(frozen=True)
class Outcome:
    """`held_out` has a row for each language pair, or else for each objective or term.

    `moved` compares the vectors of the starting model with the new ones.
    """

    model: Model | TranslationModel
    groups: Sequence[Prepared | Counted]
    held_out: list[dict[str, Any]]
    examples: list[dict[str, Any]] = field(default_factory=list)
    moved: list[dict[str, Any]] = field(default_factory=list)

    heading: ClassVar[str]
    explanation: ClassVar[str]

    def table(self, had_start: bool) -> str:
        return plain_table(self.held_out)

    def summary(self, had_start: bool) -> str:
        measured = "Too little text was held out to measure on; see Corpus.held_out_fraction."
        if self.held_out:
            measured = f"{self.heading}\n{self.table(had_start)}"
        return f"{measured}\n\n{_MOVED}\n{plain_table(self.moved)}" if self.moved else measured


class RetrievalOutcome(Outcome):
    heading = "Held-out accuracy (%): the nearest sentence is the translation"
    explanation = (
        "Percent of held-out sentences whose translation is found, before and after training."
    )

    def table(self, had_start: bool) -> str:
        names = {} if had_start else {"before": "untrained", "after": "trained"}
        return plain_table([{names.get(k, k): v for k, v in row.items()} for row in self.held_out])


class MaskedOutcome(Outcome):
    heading = "Masked tokens in held-out text"
    explanation = "Loss, and accuracy in percent, of predicting masked tokens in held-out text."


class HeadOutcome(Outcome):
    heading = "The head's loss on held-out pairs"
    explanation = "The meaning head's loss on held-out pairs."


class StudentOutcome(Outcome):
    heading = "Held-out accuracy (%), and sentences a second"
    explanation = (
        "Percent of held-out sentences whose translation is found, or in plain text the teacher's "
        "nearest sentence; and sentences a second on the machine that trained it."
    )


class TranslationOutcome(Outcome):
    heading = "Translations of held-out sentences"
    explanation = "The scores of its translations of held-out sentences."


def accuracy_before(context: Context, measure: Callable[[], dict[str, float]]) -> dict[str, float]:
    """The starting model's held-out accuracy, measured once for the run."""
    path = f"{context.workdir}/baseline.json"
    known = storage.exists(path)
    hosts.wait_for_all("baseline")
    if known:
        return dict(storage.read_versioned(path, FORMAT)["accuracy"])
    accuracy = measure()
    if hosts.is_first():
        storage.write_json(path, {"format": FORMAT, "accuracy": accuracy})
    return accuracy


def retrieval_outcome(
    model: Model,
    groups: Sequence[Prepared],
    before: dict[str, float],
    retrieval: HeldOutRetrieval,
    params: Params,
) -> Outcome:
    after, examples = retrieval.with_examples(params)
    sizes = {sample.name: len(sample.held_out) for sample in retrieval.samples}
    rows: list[dict[str, Any]] = [
        {"pair": name, "held_out": sizes[name], "before": before[name], "after": accuracy}
        for name, accuracy in after.items()
    ]
    if len(own := [row for row in rows if row["pair"] in {x.name for x in groups}]) > 1:
        means = {key: statistics.fmean(row[key] for row in own) for key in ("before", "after")}
        rows.insert(len(own), {"pair": "mean", "held_out": None, **means})
    return RetrievalOutcome(model, groups, rows, examples)


def publish(context: Context, bindings: dict[str, Any], outcome: Outcome) -> None:
    if hosts.is_first():
        model = dataclasses.replace(outcome.model, card=_card(context.run, bindings, outcome))
        if isinstance(model, TranslationModel):
            save_translation_model(model, f"{context.workdir}/model")
        else:
            save_model(model, f"{context.workdir}/model", replace=True)
        results = {"format": FORMAT, "held_out": outcome.held_out, "examples": outcome.examples}
        storage.write_json(f"{context.workdir}/{RESULTS}", results | {"moved": outcome.moved})
    hosts.wait_for_all("published")


def _opening(model: Model | TranslationModel, origin: str) -> list[str]:
    config = model.config
    shape = f"{config.layers} layers of width {config.width} and {config.vocab_size:,} pieces"
    if isinstance(model, TranslationModel):
        return [
            "pipeline_tag: translation",
            "tags: [labse-jax]",
            "---",
            "",
            f"# A translation model, {' to '.join(model.languages)}",
            "",
            f"{origin} Its encoder and its decoder each have {shape}, for up to "
            f"{config.max_positions} tokens. Run it with `labse-jax translate`.",
        ]
    reach = f"up to {model.max_length} tokens"
    if model.is_static:
        shape = f"no layers, only a row for each of {config.vocab_size:,} pieces"
        reach = "a text, as the mean of its pieces' rows, whatever their order"
    return [
        "library_name: sentence-transformers",
        "pipeline_tag: sentence-similarity",
        "tags: [sentence-transformers, labse-jax]",
        "---",
        "",
        "# A multilingual sentence encoder",
        "",
        f"{origin} It has {shape}, and gives {config.dimension} numbers for "
        f"{reach}. Load it with `labse_jax.SentenceEncoder.load` or "
        "`sentence_transformers.SentenceTransformer`.",
    ]


def _card(run: Run, bindings: dict[str, Any], outcome: Outcome) -> str:
    stages = ", ".join(run.stages)
    codes = {code.partition("_")[0] for group in outcome.groups for code in group.languages}
    data = [{"text": group.name, "training_rows": group.size} for group in outcome.groups]
    # Paths are left out: a card gets shared, and they mean nothing elsewhere.
    recipe = [f"{k} = {v!r}" for k, v in bindings.items() if k not in _LOCAL_NAMES]
    start = (
        markdown_text("/".join(run.init.rstrip("/").split("/")[-2:]))
        if run.init
        else "random weights"
    )
    lines = [
        "---",
        f"language: {sorted(codes - {UNKNOWN})}",
        *_opening(outcome.model, f"Trained with labse-jax {__version__} ({stages}) from {start}."),
        "",
        "## Languages",
        "",
        markdown_table(data),
        "",
        "## Results",
        "",
        f"{outcome.explanation} Unless it is named validation, that text comes from the "
        "training files.\n\n" + markdown_table(outcome.held_out)
        if outcome.held_out
        else "The files were too small to hold any text out.",
        "",
        *([f"{_MOVED}.", "", markdown_table(outcome.moved), ""] if outcome.moved else []),
        "## Recipe",
        "",
        "```",
        *recipe,
        "```",
    ]
    return "\n".join(lines) + "\n"
