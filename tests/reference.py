"""Plain versions of the model and the loss: one sentence at a time, on one device."""

import jax
import jax.numpy as jnp
import numpy as np

from labse_jax.models.config import Projection


def _norm(x, p, config):
    return (x - x.mean(-1, keepdims=True)) / jnp.sqrt(
        x.var(-1, keepdims=True) + config.norm_epsilon
    ) * p["scale"] + p["bias"]


def _dense(x, p):
    return x @ p["kernel"] + p["bias"]


def states(config, params, ids, real):
    """The last layer for one padded sentence."""
    body = params["encoder"]["body"]
    positions = body["positions"][config.position_offset : config.position_offset + len(ids)]
    x = _norm(
        jnp.asarray(params["table"])[ids] + positions + body["types"][0], body["input_norm"], config
    )
    for index in range(config.layers):
        layer, heads = body[f"layer_{index}"], []
        for head in jnp.split(_dense(x, layer["qkv"]), config.heads, axis=1):
            query, key, value = jnp.split(head, 3, axis=1)
            scores = jnp.where(real, query @ key.T / np.sqrt(query.shape[1]), -jnp.inf)
            heads.append(jax.nn.softmax(scores) @ value)
        x = _norm(
            x + _dense(jnp.hstack(heads), layer["attention_out"]), layer["attention_norm"], config
        )
        hidden = jax.nn.gelu(_dense(x, layer["expand"]), approximate=False)
        x = _norm(x + _dense(hidden, layer["contract"]), layer["output_norm"], config)
    return x


def padded(sequences):
    longest = max(map(len, sequences))
    ids = np.array([np.pad(ids, (0, longest - len(ids))) for ids in sequences])
    return ids, np.arange(longest) < np.array([len(ids) for ids in sequences])[:, None]


def embeddings(config, params, sequences):
    def one(ids, real):
        x = states(config, params, ids, real)
        x = x[0] if config.pooling == "cls" else (x * real[:, None]).sum(0) / real.sum()
        for index, step in enumerate(config.head):
            if isinstance(step, Projection):
                x = _dense(x, params["encoder"][f"head_{index}"])
                x = jnp.tanh(x) if step.tanh else x
            else:
                x = x / jnp.linalg.norm(x)
        return x

    return jax.jit(jax.vmap(one))(*padded(sequences))


def masked_word_logits(config, params, sequences):
    x = jax.vmap(lambda ids, real: states(config, params, ids, real))(*padded(sequences))
    head = params["mlm_head"]
    x = _norm(jax.nn.gelu(_dense(x, head["transform"]), approximate=False), head["norm"], config)
    return (x @ params["table"].T + params["mlm_bias"])[..., : config.vocab_size]


def ranking_loss(x, y, texts, margin=0.3, scale=100.0):
    """`texts` holds each pair's two sentences, as anything that can be compared."""
    known = {(a, b) for a, b in texts} | {(b, a) for a, b in texts}
    not_negative = np.array(
        [
            [i != j and (a == b or (a, b) in known) for j, (_, b) in enumerate(texts)]
            for i, (a, _) in enumerate(texts)
        ]
    )
    logits = jnp.where(not_negative, -jnp.inf, scale * (x @ y.T - margin * jnp.eye(len(x))))
    return -sum(jnp.diag(jax.nn.log_softmax(logits, axis)).mean() for axis in (0, 1))


def assert_trees_close(found, expected, tolerance=2e-4):
    """Relative to the largest entry of the whole tree, since some gradients are exactly zero."""
    largest = max(float(np.abs(leaf).max()) for leaf in jax.tree.leaves(expected))
    assert largest > 0

    def check(path, a, b):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * largest, err_msg=str(path))

    jax.tree.map_with_path(check, found, expected)
