"""Beam search over a batch of sentences, as one compiled loop.

Axis letters: G sentences, R beams, L positions, V vocabulary.
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from labse_jax.tokens.pieces import END, PAD, START

# (cache, [G, R] last tokens, step) -> ([G, R, V] log-probabilities of the next token, new cache)
PredictNext = Callable[[Any, jax.Array, jax.Array], tuple[jax.Array, Any]]


class _SearchState(NamedTuple):
    """The live hypotheses, most probable first, and each sentence's best finished one."""

    step: jax.Array
    cache: Any
    live_tokens_GRL: jax.Array
    live_log_probability_GR: jax.Array
    best_tokens_GL: jax.Array
    best_score_G: jax.Array


def beam_search(
    predict: PredictNext,
    cache: Any,
    length_limits_G: jax.Array,
    beams: int,
    max_length: int,
    length_penalty: float,
) -> jax.Array:
    """Finds each sentence's best translation by beam search with a length penalty.

    A finished hypothesis scores `log_probability / ((5 + length) / 6) ** length_penalty` (Wu et
    al., 2016, "Google's Neural Machine Translation System"). Its length counts the end token, and
    is at least 2. The search stops when no live hypothesis can beat the best finished one.

    Args:
        predict: Runs one step of the decoder.
        cache: The decoder's initial cache: a tree of arrays whose first axes are G and R.
        length_limits_G: The greatest length of each sentence's translation.
        beams: The number of live hypotheses for each sentence.
        max_length: The size of the output's axis L. No limit may exceed it.
        length_penalty: The exponent of the length penalty.

    Returns:
        [G, L] token ids, without the end token, and padded with `PAD`.
    """
    sentences = len(length_limits_G)
    tokens_GRL = jnp.full((sentences, beams, max_length), PAD, jnp.int32)
    # All beams start alike, so only the first may be continued.
    log_probability_GR = jnp.full((sentences, beams), -jnp.inf, jnp.float32).at[:, 0].set(0)
    start = _SearchState(
        step=jnp.int32(0),
        cache=cache,
        live_tokens_GRL=tokens_GRL,
        live_log_probability_GR=log_probability_GR,
        best_tokens_GL=tokens_GRL[:, 0],
        best_score_G=jnp.full(sentences, -jnp.inf, jnp.float32),
    )
    final = jax.lax.while_loop(
        functools.partial(_can_improve, length_limits_G, length_penalty),
        functools.partial(_search_step, predict, length_limits_G, length_penalty),
        start,
    )
    return final.best_tokens_GL


def _apply_length_penalty(
    log_probability: jax.Array, length: jax.Array, length_penalty: float
) -> jax.Array:
    return log_probability / ((5 + length) / 6) ** length_penalty


def _can_improve(
    length_limits_G: jax.Array, length_penalty: float, state: _SearchState
) -> jax.Array:
    """Tells whether any sentence has a live hypothesis that could still beat its best one."""
    upper_bound_G = _apply_length_penalty(
        state.live_log_probability_GR[:, 0], length_limits_G, length_penalty
    )
    return jnp.any((state.step < length_limits_G) & (upper_bound_G > state.best_score_G))


def _search_step(
    predict: PredictNext, length_limits_G: jax.Array, length_penalty: float, state: _SearchState
) -> _SearchState:
    """Extends every live hypothesis by one token, and records those that finish here."""
    step = state.step
    sentences, beams = state.live_log_probability_GR.shape
    sentence_G = jnp.arange(sentences)
    last_tokens_GR = jnp.where(step == 0, START, state.live_tokens_GRL[..., step - 1])
    next_log_probability_GRV, cache = predict(state.cache, last_tokens_GR, step)
    totals_GRV = state.live_log_probability_GR[..., None] + next_log_probability_GRV

    # The most probable continuations with an ordinary token stay live.
    continuations_GRV = totals_GRV.at[..., [PAD, START, END]].set(-jnp.inf)
    live_GR, flat_index_GR = jax.lax.top_k(continuations_GRV.reshape(sentences, -1), beams)
    parent_GR, next_token_GR = jnp.divmod(flat_index_GR, totals_GRV.shape[-1])

    ended_GR = totals_GRV[..., END]
    may_end_GR = _may_end(ended_GR, live_GR, step, length_limits_G)
    scores_GR = jnp.where(
        may_end_GR, _apply_length_penalty(ended_GR, step + 1, length_penalty), -jnp.inf
    )
    finished_score_G = scores_GR.max(axis=1)
    finished_tokens_GL = state.live_tokens_GRL[sentence_G, scores_GR.argmax(axis=1)]
    is_better_G = finished_score_G > state.best_score_G

    cache, parent_tokens_GRL = jax.tree.map(
        lambda by_beam: by_beam[sentence_G[:, None], parent_GR], (cache, state.live_tokens_GRL)
    )
    return _SearchState(
        step=step + 1,
        cache=cache,
        live_tokens_GRL=parent_tokens_GRL.at[..., step].set(next_token_GR),
        live_log_probability_GR=live_GR,
        best_tokens_GL=jnp.where(is_better_G[:, None], finished_tokens_GL, state.best_tokens_GL),
        best_score_G=jnp.maximum(finished_score_G, state.best_score_G),
    )


def _may_end(
    ended_GR: jax.Array, live_GR: jax.Array, step: jax.Array, length_limits_G: jax.Array
) -> jax.Array:
    """Tells which hypotheses may take the end token at this step, as [G, R] booleans.

    Before the length limit, an ended hypothesis counts only if it is probable enough to make the
    beam. Otherwise short hypotheses would win too often.

    Args:
        ended_GR: Each hypothesis's log-probability if it ends now.
        live_GR: The log-probabilities of the continuations that stay live.
        step: The current position.
        length_limits_G: The greatest length of each sentence's translation.
    """
    # Slicing the last column instead of taking the minimum would turn XLA's top-k into a full sort.
    makes_beam_GR = ended_GR >= live_GR.min(axis=1, keepdims=True)
    is_at_limit = (step == length_limits_G - 1)[:, None]
    has_allowed_length = (step > 0) & (step < length_limits_G)[:, None]
    return (makes_beam_GR | is_at_limit) & has_allowed_length
