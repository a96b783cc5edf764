"""A plain encoder-decoder, and a plain beam search with no cache: one sentence at a time."""

import jax
import jax.numpy as jnp
import numpy as np

from labse_jax.tokens.pieces import END, PAD, START
from tests.reference import dense, layer_norm


def _attention(query_heads, key_heads, value_heads, mask):
    heads = []
    for query, key, value in zip(query_heads, key_heads, value_heads, strict=True):
        scores = jnp.where(mask, query @ key.T / np.sqrt(query.shape[1]), -jnp.inf)
        heads.append(jax.nn.softmax(scores) @ value)
    return jnp.hstack(heads)


def _stack(config, params, name, ids, mask, source=None):
    """Runs the encoder, or the decoder if `source` holds the encoder's states and their mask."""

    def split_heads(x, count):
        return [*zip(*(jnp.split(h, count, 1) for h in jnp.split(x, config.heads, 1)), strict=True)]

    stack, width = params["layers"][name], config.width
    angles = np.arange(len(ids))[:, None] / 10_000 ** (np.arange(0, width, 2) / width)
    sinusoids = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(len(ids), width)
    x = jnp.asarray(params["table"])[ids] * np.sqrt(width) + sinusoids
    for index in range(config.layers):
        layer = stack[f"layer_{index}"]
        qkv = dense(layer_norm(x, layer["attention_norm"], config), layer["qkv"])
        x += dense(_attention(*split_heads(qkv, 3), mask), layer["attention_out"])
        if source:
            query = dense(layer_norm(x, layer["cross_norm"], config), layer["cross_query"])
            key_value = dense(source[0], params["layers"][f"key_value_{index}"])
            context = _attention(*split_heads(query, 1), *split_heads(key_value, 2), source[1])
            x += dense(context, layer["cross_attention_out"])
        hidden = dense(layer_norm(x, layer["output_norm"], config), layer["expand"])
        x += dense(jax.nn.gelu(hidden, approximate=False), layer["contract"])
    return layer_norm(x, stack["norm"], config)


def log_probabilities(config, params, source, target):
    """Computes [length, vocabulary] next-token log-probabilities for one padded pair."""
    states = _stack(config, params, "encoder", source, source != PAD)
    shifted_target, causal_mask = jnp.append(START, target[:-1]), np.tri(len(target), dtype=bool)
    x = _stack(config, params, "decoder", shifted_target, causal_mask, (states, source != PAD))
    return jax.nn.log_softmax(x @ params["table"][: config.vocab_size].T)


def padded(ids, length):
    return np.array([*ids, *[PAD] * (length - len(ids))])


def beam_search(predict_next, limit, beams, length_penalty):
    """Finds the best hypothesis by searching up to the length limit, with no early exit."""
    alive, finished = [(0.0, [])], []
    for step in range(limit):
        rows = [(total + predict_next(tokens), tokens) for total, tokens in alive]
        continuations = [
            (totals[token], [*tokens, token])
            for totals, tokens in rows
            for token in range(len(totals))
            if token not in (PAD, START, END)
        ]
        alive = sorted(continuations, reverse=True)[:beams]
        finished += [
            (totals[END] / ((6 + step) / 6) ** length_penalty, tokens)
            for totals, tokens in rows
            if step > 0 and (totals[END] >= alive[-1][0] or step == limit - 1)
        ]
    return max(finished)[1]
