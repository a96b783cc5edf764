"""Translates sentences by beam search, data-parallel on all local devices.

Axis letters: G sentences, R beams, L positions, V vocabulary.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from labse_jax.hardware.process import keep_compiled_programs
from labse_jax.hardware.processors import resolve_precision
from labse_jax.model_folders.translation_model import TranslationModel
from labse_jax.models.beam_search import beam_search
from labse_jax.models.config import EncoderConfig
from labse_jax.models.matmul import mixed_precision_einsum
from labse_jax.models.translation import Transformer, empty_cache
from labse_jax.sharding.layout import Layout, Params
from labse_jax.tokens.packing import Packed
from labse_jax.tokens.pieces import END, PAD

# These three were set by judgement, and affect only speed and memory.
_CPU_HYPOTHESES = 64  # The sentences times the beams that one device decodes at once.
_ACCELERATOR_HYPOTHESES = 512
_MIN_PADDED_LENGTH = 16


def max_translation_length(source_tokens: int, config: EncoderConfig) -> int:
    """Limits a translation to twice its source's tokens plus 10, a bound set by judgement."""
    return min(2 * source_tokens + 10, config.max_positions)


@functools.partial(jax.jit, static_argnums=(0, 1, 2))
def _encode_and_search(
    config: EncoderConfig,
    beams: int,
    length_penalty: float,
    params: Params,
    source_tokens_GL: jax.Array,
    length_limits_G: jax.Array,
) -> jax.Array:
    """Encodes a padded batch of sources, and returns the token ids of their best translations."""
    model = Transformer(config)
    embedding_matrix = params["table"]
    variables = {"params": params["layers"]}
    sentences, source_length = source_tokens_GL.shape

    # Each sentence is a group with a single row, in which it is segment 1 (true).
    tokens = source_tokens_GL[:, None]
    source = Packed(
        tokens, segments=tokens != PAD, positions=jnp.arange(source_length), starts=None
    )
    target_segments = jnp.ones((1, 1, 1), bool)
    memories = model.apply(variables, embedding_matrix, source, target_segments, method="encode")

    def predict(cache: Any, last_tokens_GR: jax.Array, step: jax.Array) -> tuple[jax.Array, Any]:
        states, updated = model.apply(
            variables | {"cache": cache},
            embedding_matrix,
            memories,
            last_tokens_GR,
            step,
            method="decode",
            mutable="cache",
        )
        logits_GRV = mixed_precision_einsum("grd,vd->grv", states, embedding_matrix, config.dtype)
        return jax.nn.log_softmax(logits_GRV), updated["cache"]

    max_length = max_translation_length(source_length, config)
    cache = empty_cache(config, sentences, beams, max_length)
    return beam_search(predict, cache, length_limits_G, beams, max_length, length_penalty)


class Translator:
    """Holds a translation model on the devices, and translates text with it."""

    def __init__(
        self, model: TranslationModel, precision: str, beams: int = 4, length_penalty: float = 1.0
    ) -> None:
        """Copies the model to every local device.

        Args:
            model: The model.
            precision: auto, float32 or bfloat16.
            beams: The beam size.
            length_penalty: The exponent of `beam_search`'s length penalty.
        """
        keep_compiled_programs()
        self.model = model
        config = dataclasses.replace(model.config, dtype=resolve_precision(precision), remat=False)
        self._layout = Layout.create(devices=jax.local_devices())
        params = self._layout.place(model.params, self._layout.replicated)
        self._search = functools.partial(_encode_and_search, config, beams, length_penalty, params)
        hypotheses = _CPU_HYPOTHESES if jax.default_backend() == "cpu" else _ACCELERATOR_HYPOTHESES
        self._batch_size = self._layout.groups * max(1, hypotheses // beams)

    def translate(
        self, texts: Sequence[str], advance: Callable[[int], object] = lambda _: None
    ) -> tuple[list[str], list[bool]]:
        """Translates texts in batches of similar length. A repeated text is translated once.

        Args:
            texts: The source sentences. A blank one gets a blank translation.
            advance: A progress callback, called with the number of texts just finished.

        Returns:
            Each text's translation, and whether the text was truncated to the model's limit.
        """
        max_length = self.model.config.max_positions
        text_ids = self.model.pieces.first_ids(texts, max_length)
        is_truncated = [len(ids) == max_length for ids in text_ids]
        sources = [(*ids[: max_length - 1], END) for ids in text_ids]

        blank = (END,)
        translations: dict[tuple[int, ...], str] = {blank: ""}
        distinct = sorted(set(sources) - {blank}, key=lambda ids: (len(ids), ids))
        advance(len(texts) - len(distinct))
        for padded_length, bucket in itertools.groupby(distinct, self._padded_length):
            while batch := list(itertools.islice(bucket, self._batch_size)):
                batch_translations = self._translate_batch(batch, padded_length)
                translations.update(zip(batch, batch_translations, strict=True))
                advance(len(batch))
        return [translations[source] for source in sources], is_truncated

    def _padded_length(self, source: Sequence[int]) -> int:
        """Rounds a source's length up to a power of two, so that few shapes are compiled."""
        power_of_two = 1 << (len(source) - 1).bit_length()
        return min(max(_MIN_PADDED_LENGTH, power_of_two), self.model.config.max_positions)

    def _translate_batch(self, sources: Sequence[Sequence[int]], padded_length: int) -> list[str]:
        """Pads tokenised sources to a full batch, runs the beam search, and detokenises."""
        tokens_GL = np.full((self._batch_size, padded_length), PAD, np.int32)
        length_limits_G = np.zeros(self._batch_size, np.int32)
        for index, source in enumerate(sources):
            tokens_GL[index, : len(source)] = source
            length_limits_G[index] = max_translation_length(len(source), self.model.config)
        inputs = jax.device_put((tokens_GL, length_limits_G), self._layout.by_group)
        best_GL = np.asarray(self._search(*inputs))[: len(sources)]
        return [self.model.pieces.text(ids[ids != PAD].tolist()) for ids in best_GL]
