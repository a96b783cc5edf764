"""Writes a trained model's card: the `README.md` in Hugging Face's format."""

from typing import Any

from labse_jax import __version__
from labse_jax.config.settings import Run, Settings
from labse_jax.display.tables import markdown_table, markdown_text
from labse_jax.languages import UNKNOWN
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.translation_model import TranslationModel
from labse_jax.recipes.outcome import DRIFT_HEADING, Outcome

# Settings that hold paths. A card gets shared, and they mean nothing elsewhere.
_PATH_SETTINGS = (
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


def format_model_card(settings: Settings, outcome: Outcome) -> str:
    """Returns the card as Markdown: metadata, description, training text, results and settings."""
    origin = _describe_origin(settings.run)
    if isinstance(outcome.model, TranslationModel):
        description = _describe_translation_model(outcome.model, origin)
    else:
        description = _describe_encoder(outcome.model, origin)
    sizes = [{"text": group.name, "training_rows": group.size} for group in outcome.groups]
    blocks = [
        _format_metadata(outcome),
        description,
        "## Languages",
        markdown_table(sizes),
        "## Results",
        _format_results(outcome),
        "## Recipe",
        _format_settings(settings.bindings()),
    ]
    return "\n\n".join(blocks) + "\n"


def _format_metadata(outcome: Outcome) -> str:
    """Returns the YAML front matter, with the languages and the tags that the Hub searches by."""
    languages = {code.partition("_")[0] for group in outcome.groups for code in group.languages}
    lines = [f"language: {sorted(languages - {UNKNOWN})}"]
    if isinstance(outcome.model, TranslationModel):
        lines += ["pipeline_tag: translation", "tags: [labse-jax]"]
    else:
        lines += [
            "library_name: sentence-transformers",
            "pipeline_tag: sentence-similarity",
            "tags: [sentence-transformers, labse-jax]",
        ]
    return "\n".join(["---", *lines, "---"])


def _describe_origin(run: Run) -> str:
    """Returns a sentence that names the stages, and the starting model by its last two folders."""
    start = "random weights"
    if run.init:
        start = markdown_text("/".join(run.init.rstrip("/").split("/")[-2:]))
    return f"Trained with labse-jax {__version__} ({', '.join(run.stages)}) from {start}."


def _describe_size(model: Model | TranslationModel) -> str:
    """Returns a phrase with a Transformer's depth, width and vocabulary size."""
    config = model.config
    return f"{config.layers} layers of width {config.width} and {config.vocab_size:,} subwords"


def _describe_translation_model(model: TranslationModel, origin: str) -> str:
    """Returns the title and the first paragraph of a translation model's card."""
    return (
        f"# A translation model, {' to '.join(model.languages)}\n\n"
        f"{origin} Its encoder and its decoder each have {_describe_size(model)}, for up to "
        f"{model.config.max_positions} tokens. Run it with `labse-jax translate`."
    )


def _describe_encoder(model: Model, origin: str) -> str:
    """Returns the title and the first paragraph of a sentence encoder's card."""
    if model.is_static:
        size = f"no layers, only an embedding for each of {model.config.vocab_size:,} subwords"
        text = "a text, as the mean of its tokens' embeddings, whatever their order"
    else:
        size = _describe_size(model)
        text = f"up to {model.max_length} tokens"
    return (
        "# A multilingual sentence encoder\n\n"
        f"{origin} It has {size}, and gives {model.config.dimension} numbers for {text}. Load it "
        "with `labse_jax.SentenceEncoder.load` or `sentence_transformers.SentenceTransformer`."
    )


def _format_results(outcome: Outcome) -> str:
    """Returns the held-out results and the embedding drift as explained Markdown tables."""
    if outcome.held_out:
        source = "Unless it is named validation, that text comes from the training files."
        blocks = [f"{outcome.explanation} {source}", markdown_table(outcome.held_out)]
    else:
        blocks = ["The files were too small to hold any text out."]
    if outcome.moved:
        blocks += [f"{DRIFT_HEADING}.", markdown_table(outcome.moved)]
    return "\n\n".join(blocks)


def _format_settings(bindings: dict[str, Any]) -> str:
    """Returns a code block with the settings as gin bindings, except those that hold paths."""
    lines = [f"{key} = {value!r}" for key, value in bindings.items() if key not in _PATH_SETTINGS]
    return "\n".join(["```", *lines, "```"])
