"""The model that fine-tuning starts from, with the costly objects that are derived from it."""

from collections.abc import Sequence

from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.vocabulary_edits import Pieces, extended
from labse_jax.model_folders.weights import release_pages
from labse_jax.tokens.tokenizer import Tokenizer


class StartingModel:
    """Builds the starting model's embedder and extended tokenizers when needed, and only once.

    Attributes:
        model: The model, unchanged.
        vocabulary: Its subwords.
    """

    def __init__(self, model: Model, precision: str) -> None:
        """Indexes the model's subwords. `precision` is that of its embedder."""
        self.model = model
        self.vocabulary = Pieces(model.tokenizer)
        self._precision = precision
        self._embedder: TextEmbedder | None = None
        # By the subwords that they add. A large tokenizer takes seconds to build.
        self._tokenizers: dict[tuple[str, ...], Tokenizer] = {(): model.tokenizer}

    def embedder(self) -> TextEmbedder:
        """Returns the unchanged model as a sentence encoder, loading it on the first call."""
        if self._embedder is None:
            self._embedder = TextEmbedder(self.model, self._precision)
        return self._embedder

    def release_memory(self) -> None:
        """Drops the embedder, and the mapped pages of the model's embedding matrix."""
        self._embedder = None
        release_pages(self.model.params["table"])

    def tokenizer_with(self, added: Sequence[str]) -> Tokenizer:
        """Returns the model's tokenizer with these subwords appended, from a cache if possible."""
        key = tuple(added)
        if key not in self._tokenizers:
            old_ids = range(self.model.tokenizer.size)
            self._tokenizers[key] = self.vocabulary.tokenizer_with(old_ids, added)
        return self._tokenizers[key]

    def extended_with(self, added: Sequence[str]) -> Model:
        """Copies the model and adds subwords, each embedded as its old segmentation's mean."""
        model = extended(self.model, self.vocabulary, added)
        self._tokenizers[tuple(added)] = model.tokenizer
        return model
