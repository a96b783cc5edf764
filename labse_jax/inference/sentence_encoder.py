"""A model for Python programs, with the methods that sentence-transformers' users know."""

import dataclasses
import functools
import os
from collections.abc import Iterable
from typing import Any

import jax
import numpy as np

from labse_jax.display.progress import progress_bar
from labse_jax.errors import UserError, require
from labse_jax.inference.text_embedder import TextEmbedder, counted
from labse_jax.inference.text_inputs import texts_of
from labse_jax.model_folders import meaning
from labse_jax.model_folders.hub import DEFAULT_MODEL
from labse_jax.model_folders.writer import save_model
from labse_jax.models.unit_vectors import unit_rows

OneOrMoreTexts = str | Iterable[str]
# The values of sentence-transformers' other arguments that ask for what we do anyway.
_HARMLESS = {
    "precision": "float32",
    "output_value": "sentence_embedding",
    "backend": "torch",
    "trust_remote_code": True,
}


def _refuse(arguments: dict[str, Any]) -> None:
    here = {"gpu": "cuda"}.get(jax.default_backend(), "cpu") if arguments else ""
    for name, value in arguments.items():
        is_met = str(value).partition(":")[0] == here if name == "device" else False
        is_unset = value is False or (value is None and name != "output_value")
        if not (is_met or is_unset or value == _HARMLESS.get(name, False)):
            advice = "; JAX_PLATFORMS chooses the device" if name == "device" else ""
            raise UserError(f"SentenceEncoder cannot honour {name}={value!r}{advice}")


def _holds_vectors(items: Any) -> bool:
    """Whether a list or array holds numbers or rows of them, as against sentences."""
    return len(items) > 0 and all(np.asarray(x).dtype.kind in "fiuV" for x in items[:100])


class SentenceEncoder:
    """Embeds sentences of any language in one space.

    Example:
        encoder = SentenceEncoder("sentence-transformers/LaBSE")
        vectors = encoder.encode(["Good morning.", "Guten Morgen."])
        encoder.similarity(vectors, vectors)
    """

    def __init__(
        self,
        model_name_or_path: str | os.PathLike[str] | TextEmbedder = DEFAULT_MODEL,
        *,
        precision: str = "auto",
        prompt: str | None = None,
        exact_tokens: bool = False,
        prompts: dict[str, str] | None = None,
        default_prompt_name: str | None = None,
        similarity_fn_name: str | None = None,
        truncate_dim: int | None = None,
        **others: Any,
    ) -> None:
        """Loads a folder or a Hugging Face name. `prompt` goes before every sentence.

        With `exact_tokens`, text is not repaired. The last four replace the folder's values.
        """
        _refuse(others)
        if isinstance(model_name_or_path, TextEmbedder):
            self._embedder = model_name_or_path
            return
        name = os.fspath(model_name_or_path)
        name = os.path.abspath(name) if os.path.isdir(name) else name
        self._embedder = TextEmbedder.load(name, precision, prompt, exact_tokens)
        self._use(prompts=prompts, default_prompt_name=default_prompt_name)
        self._use(similarity_fn_name=similarity_fn_name, truncate_dim=truncate_dim)
        if prompt is None and (prompts or default_prompt_name):
            self._embedder = self._prompted(None, self.default_prompt_name)

    @classmethod
    def load(
        cls, model: str | os.PathLike[str] = DEFAULT_MODEL, precision: str = "auto", **options: Any
    ) -> "SentenceEncoder":
        """The same as calling the class."""
        return cls(model, precision=precision, **options)

    def _use(self, **values: Any) -> None:
        given = {name: value for name, value in values.items() if value is not None}
        usage = dataclasses.replace(self._embedder.model.usage, **given)
        self._embedder = self._embedder.changed(usage=usage)

    def _prompted(self, prompt: str | None, name: str | None) -> TextEmbedder:
        model = self._embedder.model
        if prompt is None and name is not None:
            prompt = model.usage.prompt(name)
        return self._embedder.changed(tokenizer=model.tokenizer.changed(prompt=prompt))

    def __getstate__(self) -> tuple[Any, ...]:
        """Names the model, which a worker maps from its files: the weights are not copied."""
        embedder, model = self._embedder, self._embedder.model
        loading = embedder.name, embedder.precision, model.tokenizer.prompt, model.tokenizer.exact
        return loading, model.max_length, model.usage

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        loading, max_length, usage = state
        self._embedder = TextEmbedder.load(*loading).changed(max_length=max_length, usage=usage)

    @property
    def dimension(self) -> int:
        return self._embedder.dimension

    def get_sentence_embedding_dimension(self) -> int:
        return self.dimension

    get_embedding_dimension = get_sentence_embedding_dimension

    @property
    def max_seq_length(self) -> int:
        """Sentences are cut to this many tokens. It can be set."""
        return self._embedder.model.max_length

    @max_seq_length.setter
    def max_seq_length(self, tokens: int) -> None:
        most = self._embedder.model.config.max_positions
        require(2 < tokens <= most, f"max_seq_length must be from 3 to {most}, not {tokens}")
        self._embedder = self._embedder.changed(max_length=int(tokens))

    @property
    def similarity_fn_name(self) -> str:
        """cosine, dot, euclidean or manhattan. It can be set."""
        return self._embedder.model.usage.similarity_fn_name

    @similarity_fn_name.setter
    def similarity_fn_name(self, name: str) -> None:
        self._use(similarity_fn_name=name)

    @property
    def prompts(self) -> dict[str, str]:
        return self._embedder.model.usage.prompts

    @property
    def default_prompt_name(self) -> str | None:
        return self._embedder.model.usage.default_prompt_name

    @property
    def truncate_dim(self) -> int | None:
        return self._embedder.model.usage.truncate_dim

    def encode(
        self,
        sentences: OneOrMoreTexts,
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int = 32,
        show_progress_bar: bool | None = None,
        *,
        normalize_embeddings: bool = False,
        convert_to_numpy: bool = True,
        truncate_dim: int | None = None,
        progress: bool = False,
        **others: Any,
    ) -> Any:
        """A float32 row for each sentence, in order. A single string gives a single vector.

        `batch_size` changes nothing, since batches are packed by tokens. Without
        `convert_to_numpy`, the rows come as a list.
        """
        _refuse(others)
        texts = list(
            texts_of([sentences] if isinstance(sentences, str) else sentences, "sentences")
        )
        embedder = self._prompted(prompt, prompt_name)
        if truncate_dim is not None:
            usage = dataclasses.replace(embedder.model.usage, truncate_dim=truncate_dim)
            embedder = embedder.changed(usage=usage)
        is_shown = progress or bool(show_progress_bar)
        with progress_bar(len(texts), " sentences", show=is_shown) as bar:
            vectors, faults = embedder.embed(texts, bar.update)
        embedder.warn(*counted(faults))
        vectors = unit_rows(vectors) if normalize_embeddings else vectors
        if isinstance(sentences, str):
            return vectors[0]
        return vectors if convert_to_numpy else list(vectors)

    @property
    def has_meaning_head(self) -> bool:
        return meaning.LANGUAGE_MAP in self._embedder.model.params

    def split(self, sentences: OneOrMoreTexts, *, progress: bool = False) -> meaning.Parts:
        """For a model with a meaning head: the `original`, `meaning` and `language` vectors."""
        headless = SentenceEncoder(self._without_head.changed(max_length=self.max_seq_length))
        return meaning.split(self._embedder.model, headless.encode(sentences, progress=progress))

    @functools.cached_property
    def _without_head(self) -> TextEmbedder:
        return TextEmbedder(meaning.without_head(self._embedder.model), self._embedder.precision)

    def similarity(
        self, first: OneOrMoreTexts | np.ndarray, second: OneOrMoreTexts | np.ndarray
    ) -> np.ndarray:
        """The matrix of cosines between two sets of sentences or of vectors.

        With another `similarity_fn_name`, of dot products or of distances below zero.
        """
        rows, columns = self._rows(first), self._rows(second)
        if self.similarity_fn_name in ("cosine", "dot"):
            return rows @ columns.T
        return np.array([self._closeness(row, columns) for row in rows], np.float32)

    def similarity_pairwise(
        self, first: OneOrMoreTexts | np.ndarray, second: OneOrMoreTexts | np.ndarray
    ) -> np.ndarray:
        """As `similarity`, but of each item with the one at its place in the other set."""
        rows, others = self._rows(first), self._rows(second)
        require(len(rows) == len(others), f"{len(rows)} items cannot pair with {len(others)}")
        return self._closeness(rows, others)

    def _closeness(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        if order := {"manhattan": 1, "euclidean": 2}.get(self.similarity_fn_name):
            return -np.linalg.norm(first - second, order, axis=-1)
        return np.vecdot(first, second)

    def _rows(self, items: Any) -> np.ndarray:
        """Vectors as they are, or those of sentences, with unit length if cosines are wanted."""
        if hasattr(items, "itertuples"):
            items = items.to_numpy() if _holds_vectors(items.to_numpy()) else items
        elif not isinstance(items, str | np.ndarray):
            items = list(items)
        if not (isinstance(items, list | np.ndarray) and _holds_vectors(items)):
            items = self.encode(items)
        rows = np.atleast_2d(np.asarray(items, np.float32))
        return unit_rows(rows) if self.similarity_fn_name == "cosine" else rows

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes a sentence-transformers folder, in float32. It must be new or empty."""
        save_model(self._embedder.model, os.fspath(folder))


def embedder_of(
    model: str | os.PathLike[str] | SentenceEncoder,
    precision: str,
    prompt: str | None,
    exact_tokens: bool = False,
) -> TextEmbedder:
    """A loaded encoder brings its own precision."""
    if not isinstance(model, SentenceEncoder):
        return TextEmbedder.load(os.fspath(model), precision, prompt, exact_tokens)
    tokenizer = model._embedder.model.tokenizer.changed(prompt=prompt, exact=exact_tokens or None)
    return model._embedder.changed(tokenizer=tokenizer)
