"""Plain versions of the model and the loss: one sentence at a time, on one device."""

import jax
import jax.numpy as jnp
import numpy as np

from labse_jax.models.config import Projection


def layer_norm(x, module, config):
    deviation = jnp.sqrt(x.var(-1, keepdims=True) + config.norm_epsilon)
    return (x - x.mean(-1, keepdims=True)) / deviation * module["scale"] + module["bias"]


def dense(x, module):
    return x @ module["kernel"] + module["bias"]


def states(config, params, ids, is_token):
    """Computes the last layer's hidden states for one padded sentence."""
    body = params["encoder"]["body"]
    positions = body["positions"][config.position_offset : config.position_offset + len(ids)]
    x = layer_norm(
        jnp.asarray(params["table"])[ids] + positions + body["types"][0], body["input_norm"], config
    )
    for index in range(config.layers):
        layer, heads = body[f"layer_{index}"], []
        for head in jnp.split(dense(x, layer["qkv"]), config.heads, axis=1):
            query, key, value = jnp.split(head, 3, axis=1)
            scores = jnp.where(is_token, query @ key.T / np.sqrt(query.shape[1]), -jnp.inf)
            heads.append(jax.nn.softmax(scores) @ value)
        x = layer_norm(
            x + dense(jnp.hstack(heads), layer["attention_out"]), layer["attention_norm"], config
        )
        hidden = jax.nn.gelu(dense(x, layer["expand"]), approximate=False)
        x = layer_norm(x + dense(hidden, layer["contract"]), layer["output_norm"], config)
    return x


def pad(sequences):
    """Pads sequences to one length. Returns their ids, and a mask that is false at padding."""
    longest = max(map(len, sequences))
    ids = np.array([np.pad(ids, (0, longest - len(ids))) for ids in sequences])
    return ids, np.arange(longest) < np.array([len(ids) for ids in sequences])[:, None]


def embeddings(config, params, sequences):
    """Computes each sequence's sentence embedding."""

    def one(ids, is_token):
        x = states(config, params, ids, is_token)
        x = x[0] if config.pooling == "cls" else (x * is_token[:, None]).sum(0) / is_token.sum()
        for index, step in enumerate(config.head):
            if isinstance(step, Projection):
                x = dense(x, params["encoder"][f"head_{index}"])
                x = jnp.tanh(x) if step.tanh else x
            else:
                x = x / jnp.linalg.norm(x)
        return x

    return jax.jit(jax.vmap(one))(*pad(sequences))


def masked_lm_logits(config, params, sequences):
    """Computes [sequences, length, vocabulary] MLM logits, at every position."""
    x = jax.vmap(lambda ids, is_token: states(config, params, ids, is_token))(*pad(sequences))
    head = params["mlm_head"]
    x = layer_norm(
        jax.nn.gelu(dense(x, head["transform"]), approximate=False), head["norm"], config
    )
    return (x @ params["table"].T + params["mlm_bias"])[..., : config.vocab_size]


def ranking_loss(x, y, texts, margin=0.3, scale=100.0):
    """Computes the bidirectional additive margin softmax loss, without false negatives.

    `x` and `y` are unit vectors. `texts` holds each pair's two sentences, as any hashable values.
    """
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
    """Compares two trees relative to their largest entry, since some gradients are exactly zero."""
    largest = max(float(np.abs(leaf).max()) for leaf in jax.tree.leaves(expected))
    assert largest > 0

    def check(path, a, b):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * largest, err_msg=str(path))

    jax.tree.map_with_path(check, found, expected)
