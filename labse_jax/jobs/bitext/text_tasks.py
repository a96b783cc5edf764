"""The one way to build a task that runs an encoder over some text."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

from labse_jax import storage
from labse_jax.errors import require
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.tasks.outputs import is_done
from labse_jax.tasks.stages import key_of


@dataclass(frozen=True)
class EncoderSpec:
    """Names the model that a task needs, in a form that can be sent to a worker."""

    name: str
    prompt: str | None
    exact_tokens: bool
    precision: str
    fingerprint: str
    dimension: int

    @classmethod
    @contextlib.contextmanager
    def sharing(cls, embedder: TextEmbedder) -> Iterator["EncoderSpec"]:
        """Describes a loaded model, and lets this process's tasks use it within the block."""
        tokenizer = embedder.model.tokenizer
        spec = cls(
            embedder.name,
            tokenizer.prompt,
            tokenizer.exact,
            embedder.precision,
            embedder.model.fingerprint(),
            embedder.dimension,
        )
        _shared[spec] = embedder
        try:
            yield spec
        finally:
            _shared.pop(spec, None)

    def embedder(self) -> TextEmbedder:
        """Returns the model: the shared one in the process that planned the work, else loaded."""
        return _shared.get(self) or _load(self)

    def key(self, content: bytes) -> str:
        """Hashes some content with the model's precision, dimension and fingerprint.

        The fingerprint covers the weights and the tokenizer, with its prompt and `exact_tokens`.
        """
        digest = hashlib.sha256(content).hexdigest()
        return key_of(self.fingerprint, self.precision, self.dimension, digest)


_shared: dict[EncoderSpec, TextEmbedder] = {}


@functools.lru_cache(maxsize=1)
def _load(spec: EncoderSpec) -> TextEmbedder:
    """Loads a model on a worker, and checks that it is the one that the work was planned with."""
    embedder = TextEmbedder.load(spec.name, spec.precision, spec.prompt, spec.exact_tokens)
    require(embedder.model.fingerprint() == spec.fingerprint, f"{spec.name} differs on a worker")
    return embedder.changed(usage=replace(embedder.model.usage, truncate_dim=spec.dimension))


@dataclass(frozen=True)
class TextTask:
    """A task whose input is a file of text, and whose files are named by a hash of what they need.

    Attributes:
        encoder: The model.
        text: The path of the input.
        output: The path of the result.
        size: The amount of work, for a progress bar.
    """

    # The two paths within the work directory, with `{}` for the hash.
    TEXT: ClassVar[str] = "text/{}.json"
    OUTPUT: ClassVar[str]

    encoder: EncoderSpec
    text: str
    output: str
    size: int

    @classmethod
    def plan(
        cls,
        items: Sequence[Any],
        encoder: EncoderSpec,
        folder: str,
        *fields: Any,
        settings: Sequence[object] = (),
        size: int | None = None,
    ) -> Self:
        """Builds the task, and writes its input unless an earlier run has done it all.

        Args:
            items: The input, which `items` gives back when the task runs.
            encoder: The model.
            folder: The work directory.
            *fields: The values of the subclass's own fields.
            settings: Whatever else decides the result, besides the input and the model.
            size: The amount of work. The default is the number of items.
        """
        content = cls.serialise(items).encode()
        key = key_of(encoder.key(content), *settings) if settings else encoder.key(content)
        text, output = (f"{folder}/{name.format(key)}" for name in (cls.TEXT, cls.OUTPUT))
        task = cls(encoder, text, output, len(items) if size is None else size, *fields)
        if not (is_done(task) and storage.exists(text)):
            storage.write_bytes(text, content)
        return task

    @staticmethod
    def serialise(items: Sequence[Any]) -> str:
        """Returns the content of the input file: the items as one JSON array."""
        return json.dumps(items, ensure_ascii=False)

    def items(self) -> Any:
        """Reads the input file back."""
        return storage.read_json(self.text)
