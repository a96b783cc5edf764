"""A sentence encoder in memory: its architecture, weights, tokenizer and usage settings."""

import functools
import hashlib
from dataclasses import astuple, dataclass, field
from typing import NamedTuple

from labse_jax.errors import require
from labse_jax.model_folders.digests import weights_digest
from labse_jax.models.config import EncoderConfig
from labse_jax.sharding.layout import Params
from labse_jax.tokens.tokenizer import Tokenizer

SIMILARITIES = ("cosine", "dot", "euclidean", "manhattan")


@dataclass(frozen=True)
class Usage:
    """How a model is meant to be used: the content of `config_sentence_transformers.json`.

    Attributes:
        prompts: Texts to put before a sentence, by name.
        default_prompt_name: The name of the prompt that is used unless another is asked for.
        similarity_fn_name: One of `SIMILARITIES`.
        truncate_dim: If set, embeddings are cut to this many dimensions.
    """

    prompts: dict[str, str] = field(default_factory=dict)
    default_prompt_name: str | None = None
    similarity_fn_name: str = "cosine"
    truncate_dim: int | None = None

    def __post_init__(self) -> None:
        require(
            self.similarity_fn_name in SIMILARITIES,
            f"similarity_fn_name is one of {', '.join(SIMILARITIES)}, "
            f"not {self.similarity_fn_name!r}",
        )
        require(
            self.truncate_dim is None or self.truncate_dim > 0,
            f"truncate_dim must be positive, not {self.truncate_dim}",
        )

    def prompt(self, name: str | None) -> str:
        """Returns a named prompt's text, or no text for None. Raises `UserError` if unknown."""
        if name is None:
            return ""
        known = ", ".join(self.prompts) or "none"
        require(name in self.prompts, f"no prompt is named {name!r}; it has {known}")
        return self.prompts[name]


class StoredWeights(NamedTuple):
    """The parameters as they were read from disk, and `hash_file_metadata` of their files."""

    params: Params
    files_hash: str


@dataclass(frozen=True)
class Model:
    """Everything that a sentence encoder's folder holds.

    Attributes:
        config: The architecture.
        params: NumPy arrays, in the tree of `labse_jax.models.encoder.init_params`. The MLM head
            is optional, and a model with a meaning head also has a `language_map`.
        tokenizer: The tokenizer, with the prompt in use.
        max_length: Inputs are truncated to this many tokens.
        card: The text of the model card, `README.md`.
        usage: The settings for sentence-transformers.
        stored: Lets `fingerprint` use its cache, for as long as `params` is not replaced.
        pools_prompt: False if the model wants a prompt's tokens left out of its pooling. That is
            not supported, so such a model takes no prompt.
        is_language_model: Whether it was read from a language model's plain checkpoint.
    """

    config: EncoderConfig
    params: Params
    tokenizer: Tokenizer
    max_length: int
    card: str = ""
    usage: Usage = field(default_factory=Usage)
    stored: StoredWeights | None = field(default=None, repr=False, compare=False)
    pools_prompt: bool = True
    is_language_model: bool = False

    def __post_init__(self) -> None:
        require(
            self.pools_prompt or not self.tokenizer.prompt,
            "this model takes no prompt, since its include_prompt false is not supported",
        )

    @property
    def is_static(self) -> bool:
        """Whether the model has no layers, and only averages its token embeddings."""
        return not self.params["encoder"]

    @property
    def is_only_pretrained(self) -> bool:
        """Whether this is a language model, which has not been trained to embed sentences."""
        return self.is_language_model or "mlm_bias" in self.params

    def fingerprint(self) -> str:
        """Hashes the weights and settings that affect embeddings, but not where they are stored.

        Work directories record this hash, so its recipe must not change.
        """
        tokenizer, config = self.tokenizer, self.config
        cache_key = ""
        if self.stored is not None and self.stored.params is self.params:
            cache_key = self.stored.files_hash
        settings = (
            (self.max_length, config.heads, config.position_offset, config.norm_epsilon),
            (config.pooling, [astuple(layer) for layer in config.head]),
            weights_digest(self.params, cache_key),
        )
        return _hash_description(
            (tokenizer.definition, tokenizer.prompt, tokenizer.lowercase, tokenizer.exact),
            ", ".join(map(repr, settings)),
            repr(config.rotary) if config.rotary else "",
        )


@functools.lru_cache(maxsize=4)
def _hash_description(tokenizer: tuple[str, str, bool, bool], settings: str, rotary: str) -> str:
    """Hashes the parts of a fingerprint. It is cached, since a tokenizer is megabytes of text."""
    return hashlib.sha256(f"({tokenizer!r}, {settings}){rotary}".encode()).hexdigest()[:32]
