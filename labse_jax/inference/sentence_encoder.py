"""`SentenceEncoder`: the Python interface to a model, with sentence-transformers' method names."""

import dataclasses
import functools
import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import jax
import numpy as np

from labse_jax.display.progress import progress_bar
from labse_jax.errors import UserError, require
from labse_jax.inference.text_embedder import TextEmbedder, counted
from labse_jax.inference.text_inputs import texts_of
from labse_jax.model_folders import meaning
from labse_jax.model_folders.hub import DEFAULT_MODEL
from labse_jax.model_folders.model import Usage
from labse_jax.model_folders.writer import save_model
from labse_jax.models.unit_vectors import unit_rows

OneOrMoreTexts = str | Iterable[str]

# Values of sentence-transformers' other arguments that ask for nothing different from what happens.
_ACCEPTED_VALUES = {
    "precision": "float32",
    "output_value": "sentence_embedding",
    "backend": "torch",
    "trust_remote_code": True,
}
# The order of the vector norm that each distance takes.
_NORM_ORDERS = {"manhattan": 1, "euclidean": 2}


class _PickledEncoder(NamedTuple):
    """What a pickle of a `SentenceEncoder` holds: the model's name and settings, but no weights."""

    name: str
    precision: str
    prompt: str
    exact_tokens: bool
    max_length: int
    usage: Usage


class SentenceEncoder:
    """Embeds sentences of any language in one vector space, where translations lie close together.

    Most code written for sentence-transformers' `SentenceTransformer` runs with it unchanged, and
    gets NumPy arrays. A pickled encoder names its model and holds no weights, so it is cheap to
    send to worker processes.

    Args:
        model_name_or_path: A model folder, a training run's work directory, a `gs://` folder or a
            Hugging Face name. The default is LaBSE, a download of 1.9 GB.
        precision: The precision of the matrix multiplications: `"float32"`, `"bfloat16"`,
            `"int8"`, or `"auto"`, which is bfloat16 on hardware that supports it natively and
            float32 elsewhere. Embeddings are always returned as float32.
        prompt: Text to put before every sentence, such as `"query: "` for E5. It replaces the
            model's default prompt.
        exact_tokens: Whether to tokenise exactly as sentence-transformers does. By default, text
            that the tokenizer would turn into `[UNK]`, such as a long run of Thai, is repaired.
        prompts: Prompts by name, for `encode(prompt_name=...)`. They replace the model's own.
        default_prompt_name: The name of the prompt to use when no other is asked for.
        similarity_fn_name: What `similarity` computes: `"cosine"`, `"dot"`, `"euclidean"` or
            `"manhattan"`. By default the model's own choice, or else the cosine.
        truncate_dim: Cuts embeddings to their first dimensions. By default the model's own value.
        **other_arguments: The other arguments of `SentenceTransformer`. Each is accepted only if
            it asks for what happens anyway, such as `device="cpu"` when JAX runs on the CPU.

    Raises:
        UserError: If the model cannot be loaded, or an argument cannot be honoured.

    Example:
        encoder = labse_jax.SentenceEncoder("sentence-transformers/LaBSE")
        vectors = encoder.encode(["Good morning.", "Guten Morgen."])
        print(encoder.similarity(vectors, vectors))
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
        **other_arguments: Any,
    ) -> None:
        """Loads the model. The class's docstring describes the arguments."""
        _refuse_unsupported(other_arguments)
        if isinstance(model_name_or_path, TextEmbedder):
            # Inside the package, a job wraps the embedder that it has already configured.
            self._embedder = model_name_or_path
            return
        name = os.fspath(model_name_or_path)
        if os.path.isdir(name):
            name = os.path.abspath(name)  # A pickle may be loaded in another working directory.
        self._embedder = _replace_usage(
            TextEmbedder.load(name, precision, prompt, exact_tokens),
            prompts=prompts,
            default_prompt_name=default_prompt_name,
            similarity_fn_name=similarity_fn_name,
            truncate_dim=truncate_dim,
        )
        if prompt is None and (prompts or default_prompt_name):
            self._embedder = _replace_prompt(self._embedder, None, self.default_prompt_name)

    @classmethod
    def load(
        cls,
        model: str | os.PathLike[str] = DEFAULT_MODEL,
        precision: str = "auto",
        *,
        prompt: str | None = None,
        exact_tokens: bool = False,
        prompts: dict[str, str] | None = None,
        default_prompt_name: str | None = None,
        similarity_fn_name: str | None = None,
        truncate_dim: int | None = None,
        **other_arguments: Any,
    ) -> "SentenceEncoder":
        """Loads a model. This is the same as calling the class, which describes each argument.

        Args:
            model: A model folder, a work directory, a `gs://` folder or a Hugging Face name.
            precision: `"auto"`, `"float32"`, `"bfloat16"` or `"int8"`.
            prompt: Text to put before every sentence.
            exact_tokens: Whether to tokenise exactly as sentence-transformers does, with no repair.
            prompts: Prompts by name.
            default_prompt_name: The name of the prompt to use when no other is asked for.
            similarity_fn_name: `"cosine"`, `"dot"`, `"euclidean"` or `"manhattan"`.
            truncate_dim: Cuts embeddings to their first dimensions.
            **other_arguments: The other arguments of `SentenceTransformer`, each accepted only if
                it asks for what happens anyway.

        Returns:
            The encoder.

        Example:
            encoder = labse_jax.SentenceEncoder.load("sentence-transformers/LaBSE", "float32")
            print(encoder.dimension)
        """
        return cls(
            model,
            precision=precision,
            prompt=prompt,
            exact_tokens=exact_tokens,
            prompts=prompts,
            default_prompt_name=default_prompt_name,
            similarity_fn_name=similarity_fn_name,
            truncate_dim=truncate_dim,
            **other_arguments,
        )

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
        **other_arguments: Any,
    ) -> Any:
        """Computes sentence embeddings.

        A sentence longer than `max_seq_length` tokens is truncated. A warning to the logger
        `labse_jax` counts such sentences, and those that are mostly in unknown characters.

        Args:
            sentences: One string, an iterable of strings, or a table with one column of text: a
                pandas frame, an Arrow table or a Hugging Face dataset. A missing value counts as
                the empty string.
            prompt_name: The name of one of `prompts`, to put before every sentence.
            prompt: Text to put before every sentence. It takes precedence over `prompt_name`.
            batch_size: Accepted for compatibility and ignored, since batches are packed by tokens.
            show_progress_bar: sentence-transformers' name for `progress`.
            normalize_embeddings: Whether to L2-normalise the embeddings, after any truncation.
                LaBSE's full embeddings are already normalised.
            convert_to_numpy: If false, the embeddings come as a list of NumPy vectors.
            truncate_dim: Cuts the embeddings to their first dimensions, in this call only.
            progress: Whether to show a progress bar on standard error.
            **other_arguments: The other arguments of `SentenceTransformer.encode`. Each is accepted
                only if it asks for what happens anyway; `convert_to_tensor=True` is refused.

        Returns:
            A float32 array of shape [sentences, dimension], in input order. For a single string,
            its shape is [dimension].

        Raises:
            UserError: If an item is not text, or an argument cannot be honoured.

        Example:
            encoder = labse_jax.SentenceEncoder()
            vectors = encoder.encode(["The train is late.", "Der Zug hat Verspätung."])
            print(vectors.shape, vectors[0] @ vectors[1])
        """
        _refuse_unsupported(other_arguments)
        embedder = _replace_prompt(self._embedder, prompt, prompt_name)
        embedder = _replace_usage(embedder, truncate_dim=truncate_dim)
        vectors = _embed(embedder, sentences, progress or bool(show_progress_bar))
        if normalize_embeddings:
            vectors = unit_rows(vectors)
        if convert_to_numpy or isinstance(sentences, str):
            return vectors
        return list(vectors)

    def similarity(
        self, first: OneOrMoreTexts | np.ndarray, second: OneOrMoreTexts | np.ndarray
    ) -> np.ndarray:
        """Computes the similarity of every item of `first` to every item of `second`.

        The measure is `similarity_fn_name`: the cosine, the dot product, or the negative Euclidean
        or Manhattan distance.

        Args:
            first: One or more sentences, which are encoded, or their embeddings.
            second: Likewise.

        Returns:
            A float32 array of shape [len(first), len(second)].

        Example:
            encoder = labse_jax.SentenceEncoder()
            print(encoder.similarity("Good morning.", ["Guten Morgen.", "Der Zug hat Verspätung."]))
        """
        first_vectors = self._to_comparable_vectors(first)
        second_vectors = self._to_comparable_vectors(second)
        if self.similarity_fn_name in ("cosine", "dot"):
            return first_vectors @ second_vectors.T
        rows = [self._row_similarities(vector, second_vectors) for vector in first_vectors]
        return np.array(rows, np.float32)

    def similarity_pairwise(
        self, first: OneOrMoreTexts | np.ndarray, second: OneOrMoreTexts | np.ndarray
    ) -> np.ndarray:
        """Computes the similarity of `first[i]` to `second[i]`, by the measure of `similarity`.

        Args:
            first: One or more sentences, which are encoded, or their embeddings.
            second: Equally many sentences or embeddings.

        Returns:
            A float32 array of shape [len(first)].

        Raises:
            UserError: If the two have different lengths.

        Example:
            encoder = labse_jax.SentenceEncoder()
            english = ["Good morning.", "The train is late."]
            german = ["Guten Morgen.", "Der Laden öffnet um neun."]
            print(encoder.similarity_pairwise(english, german))
        """
        first_vectors = self._to_comparable_vectors(first)
        second_vectors = self._to_comparable_vectors(second)
        require(
            len(first_vectors) == len(second_vectors),
            f"{len(first_vectors)} items cannot pair with {len(second_vectors)}",
        )
        return self._row_similarities(first_vectors, second_vectors)

    def split(self, sentences: OneOrMoreTexts, *, progress: bool = False) -> meaning.Parts:
        """Splits sentence embeddings into meaning and language embeddings, with a meaning head.

        Training with `disentangle.gin` adds such a head to a model. LaBSE itself has none.

        Args:
            sentences: One string or several, as for `encode`.
            progress: Whether to show a progress bar on standard error.

        Returns:
            A named tuple of three float32 arrays, shaped as `encode`'s result: `original`, from the
            model without its head, and `meaning` and `language`, which are not normalised.

        Raises:
            UserError: If the model has no meaning head.

        Example:
            encoder = labse_jax.SentenceEncoder()
            if encoder.has_meaning_head:
                parts = encoder.split(["Good morning.", "Guten Morgen."])
                print(encoder.similarity(parts.language, parts.language))
        """
        embedder = self._embedder_without_head.changed(max_length=self.max_seq_length)
        return meaning.split(self._embedder.model, _embed(embedder, sentences, progress))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Writes the model in float32, with its settings, as a sentence-transformers folder.

        Args:
            folder: A local or `gs://` folder that is new or empty.

        Raises:
            UserError: If something is already there.

        Example:
            encoder = labse_jax.SentenceEncoder(truncate_dim=256)
            encoder.save("labse-256")
            print(labse_jax.SentenceEncoder("labse-256").dimension)
        """
        save_model(self._embedder.model, os.fspath(folder))

    @property
    def dimension(self) -> int:
        """The size of an embedding, after any `truncate_dim`. It is 768 for LaBSE."""
        return self._embedder.dimension

    def get_sentence_embedding_dimension(self) -> int:
        """Gives `dimension` under sentence-transformers' name. `get_embedding_dimension` does too.

        Returns:
            The size of an embedding.
        """
        return self.dimension

    get_embedding_dimension = get_sentence_embedding_dimension

    @property
    def max_seq_length(self) -> int:
        """The number of tokens that a sentence is truncated to, with its start and end token.

        It is 256 for LaBSE. It can be set, from 3 up to the model's number of positions.
        """
        return self._embedder.model.max_length

    @max_seq_length.setter
    def max_seq_length(self, tokens: int) -> None:
        limit = self._embedder.model.config.max_positions
        require(2 < tokens <= limit, f"max_seq_length must be from 3 to {limit}, not {tokens}")
        self._embedder = self._embedder.changed(max_length=int(tokens))

    @property
    def similarity_fn_name(self) -> str:
        """The measure of `similarity`: cosine, dot, euclidean or manhattan. It can be set."""
        return self._embedder.model.usage.similarity_fn_name

    @similarity_fn_name.setter
    def similarity_fn_name(self, name: str) -> None:
        self._embedder = _replace_usage(self._embedder, similarity_fn_name=name)

    @property
    def prompts(self) -> dict[str, str]:
        """The prompts that `encode(prompt_name=...)` can choose from, by name."""
        return self._embedder.model.usage.prompts

    @property
    def default_prompt_name(self) -> str | None:
        """The name of the prompt that is used when no other is asked for, or None."""
        return self._embedder.model.usage.default_prompt_name

    @property
    def truncate_dim(self) -> int | None:
        """The number of dimensions that embeddings are cut to, or None if they are whole."""
        return self._embedder.model.usage.truncate_dim

    @property
    def has_meaning_head(self) -> bool:
        """Whether the model has a meaning head, which `split` needs."""
        return meaning.LANGUAGE_MAP in self._embedder.model.params

    def __getstate__(self) -> _PickledEncoder:
        model = self._embedder.model
        return _PickledEncoder(
            name=self._embedder.name,
            precision=self._embedder.precision,
            prompt=model.tokenizer.prompt,
            exact_tokens=model.tokenizer.exact,
            max_length=model.max_length,
            usage=model.usage,
        )

    def __setstate__(self, state: _PickledEncoder) -> None:
        embedder = TextEmbedder.load(state.name, state.precision, state.prompt, state.exact_tokens)
        self._embedder = embedder.changed(max_length=state.max_length, usage=state.usage)

    @functools.cached_property
    def _embedder_without_head(self) -> TextEmbedder:
        return TextEmbedder(meaning.without_head(self._embedder.model), self._embedder.precision)

    def _to_comparable_vectors(self, items: Any) -> np.ndarray:
        """Turns sentences or vectors into a float32 matrix, normalised if cosines are wanted."""
        if hasattr(items, "itertuples"):  # A pandas frame, of vectors or with a column of text.
            if _holds_vectors(items.to_numpy()):
                items = items.to_numpy()
        elif not isinstance(items, str | np.ndarray):
            items = list(items)
        if not (isinstance(items, list | np.ndarray) and _holds_vectors(items)):
            items = self.encode(items)
        vectors = np.atleast_2d(np.asarray(items, np.float32))
        return unit_rows(vectors) if self.similarity_fn_name == "cosine" else vectors

    def _row_similarities(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Computes the dot product or the negative distance of corresponding rows."""
        if self.similarity_fn_name in _NORM_ORDERS:
            return -np.linalg.norm(first - second, _NORM_ORDERS[self.similarity_fn_name], axis=-1)
        return np.vecdot(first, second)


def embedder_of(
    model: str | os.PathLike[str] | SentenceEncoder,
    precision: str,
    prompt: str | None,
    exact_tokens: bool = False,
) -> TextEmbedder:
    """Returns the `TextEmbedder` for a job's `model` option, loading the model if that is a name.

    Args:
        model: A model's folder or name, or an encoder, whose weights are then shared.
        precision: Ignored for an encoder, which keeps its own.
        prompt: If not None, it replaces the model's prompt.
        exact_tokens: If true, it turns the repair of text off. An encoder may have it off already.
    """
    if not isinstance(model, SentenceEncoder):
        return TextEmbedder.load(os.fspath(model), precision, prompt, exact_tokens)
    tokenizer = model._embedder.model.tokenizer
    tokenizer = tokenizer.changed(prompt=prompt, exact=exact_tokens or tokenizer.exact)
    return model._embedder.changed(tokenizer=tokenizer)


def _embed(embedder: TextEmbedder, sentences: OneOrMoreTexts, progress: bool) -> np.ndarray:
    """Embeds sentences into a matrix, or one string into a vector, and warns of faulty texts."""
    is_single = isinstance(sentences, str)
    texts = list(texts_of([sentences] if is_single else sentences, "sentences"))
    with progress_bar(len(texts), " sentences", show=progress) as bar:
        vectors, faults = embedder.embed(texts, bar.update)
    embedder.warn(*counted(faults))
    return vectors[0] if is_single else vectors


def _replace_usage(embedder: TextEmbedder, **values: Any) -> TextEmbedder:
    """Copies an embedder, replacing those fields of its `Usage` whose new value is not None."""
    given = {name: value for name, value in values.items() if value is not None}
    return embedder.changed(usage=dataclasses.replace(embedder.model.usage, **given))


def _replace_prompt(embedder: TextEmbedder, prompt: str | None, name: str | None) -> TextEmbedder:
    """Copies an embedder with `prompt`, or else the prompt called `name`, or else its own."""
    if prompt is None and name is not None:
        prompt = embedder.model.usage.prompt(name)
    return embedder.changed(tokenizer=embedder.model.tokenizer.changed(prompt=prompt))


def _refuse_unsupported(arguments: dict[str, Any]) -> None:
    """Raises `UserError` for the first sentence-transformers argument that cannot be honoured."""
    for name, value in arguments.items():
        if not _is_honoured(name, value):
            advice = "; JAX_PLATFORMS chooses the device" if name == "device" else ""
            raise UserError(f"SentenceEncoder cannot honour {name}={value!r}{advice}")


def _is_honoured(name: str, value: Any) -> bool:
    """Tells whether a sentence-transformers argument is unset, or asks for what happens anyway."""
    if value is None:
        return name != "output_value"  # There, None asks for the token embeddings too.
    if name == "device":
        device_type = "cuda" if jax.default_backend() == "gpu" else "cpu"
        if str(value).partition(":")[0] == device_type:
            return True
    return value is False or value == _ACCEPTED_VALUES.get(name, False)


def _holds_vectors(items: Any) -> bool:
    """Tells whether a list or array holds numbers or vectors, not text, by its first 100 items."""
    # NumPy's kinds: floats, signed and unsigned integers, and "V", which bfloat16 reports.
    return len(items) > 0 and all(np.asarray(item).dtype.kind in "fiuV" for item in items[:100])
