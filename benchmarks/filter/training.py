"""Trains the filter's networks end to end, by AdamW on a cross-entropy with partial labels."""

import functools
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
import optax

from benchmarks.filter.inputs import STEP
from labse_jax.bitext.judging import networks
from labse_jax.bitext.judging.networks import CLASSES, Weights

Batch = dict[str, np.ndarray]
# Set by judgement.
BATCH, EPOCHS, RATE = 256, 6, 2e-3
DECAY, DROPOUT, TOKEN_LOSS = 0.05, 0.15, 1.0
_TOKEN_WIDTHS, _CHANNELS, _STYLES, _WIDTH = (64, 32), 4, 4, 64
LEARNT_FEATURES = 3 * _CHANNELS + _STYLES
# Unit vectors have small components. They are trained at this scale, which the weights then absorb.
_VECTOR_SCALE, _STYLE_SCALE = 10.0, 3.0


def _initial_weights(batch: Batch, seed: int) -> Weights:
    random, features = np.random.default_rng(seed), batch["features"].shape[1]
    shapes = {}
    if "vectors" in batch:
        first, second = _TOKEN_WIDTHS
        features += LEARNT_FEATURES
        shapes = {
            "token/scalars": (batch["scalars"].shape[-1], first),
            "token/vectors": (batch["vectors"].shape[-1], first),
            "token/bias": (first,),
            "token/hidden": (first, second),
            "token/hidden_bias": (second,),
            "token/output": (second, _CHANNELS),
            "token/output_bias": (_CHANNELS,),
            "style": (batch["sentences"].shape[-1], _STYLES),
        }
    shapes |= {
        "hidden": (features, _WIDTH),
        "hidden_bias": (_WIDTH,),
        "output": (_WIDTH, len(CLASSES)),
        "linear": (features, len(CLASSES)),
        "output_bias": (len(CLASSES),),
    }
    weights = {name: np.zeros(shape, np.float32) for name, shape in shapes.items()}
    for name, shape in shapes.items():
        if len(shape) == 2 and name != "linear":
            weights[name] += random.normal(0, 0.7 / shape[0] ** 0.5, shape)
    return weights


def _for_inference(weights: Weights) -> Weights:
    if "style" not in weights:
        return weights
    vectors, style = weights["token/vectors"] * _VECTOR_SCALE, weights["style"] * _STYLE_SCALE
    return {**weights, "token/vectors": vectors, "style": style}


def _loss(weights: Weights, batch: Batch, key: jax.Array) -> jax.Array:
    """The negative log of the probability of each pair's allowed classes, plus the tokens' loss."""
    weights, inputs, token_loss = _for_inference(weights), batch["features"], 0.0
    if "vectors" in batch:
        # One dropout mask for each batch costs nothing, as it can be applied to the weights.
        is_kept = jax.random.bernoulli(key, 1 - DROPOUT, (batch["vectors"].shape[-1], 1))
        masked = {**weights, "token/vectors": weights["token/vectors"] * is_kept / (1 - DROPOUT)}
        logits = networks.token_logits(masked, batch["scalars"], batch["vectors"] * STEP, jnp)
        learnt = networks.learnt_features(weights, logits, batch["sentences"], jnp)
        inputs = jnp.concatenate([inputs, learnt * batch["gate"]], axis=1)
        labels = batch["token_labels"]
        losses = optax.sigmoid_binary_cross_entropy(logits[..., 0], labels > 0) * (labels >= 0)
        token_loss = TOKEN_LOSS * losses.sum(axis=(1, 2)) / 4
    log_probabilities = jax.nn.log_softmax(networks.class_logits(weights, inputs, jnp))
    pair_loss = -jax.nn.logsumexp(log_probabilities, axis=1, where=batch["allowed"])
    return ((pair_loss + token_loss) * batch["weight"]).mean()


def train(batch_of: Callable[[np.ndarray, int], Batch], rows: np.ndarray, seed: int = 0) -> Weights:
    """Trains on `rows`. `batch_of` gathers some of them, in the contexts of an epoch.

    A batch has standardised `features`, each row's `allowed` classes and its `weight`, and for the
    token network the arrays of `Inputs` and each row's `encoder_gate`.
    """
    steps = len(rows) // BATCH
    schedule = optax.warmup_cosine_decay_schedule(0, RATE, steps // 4, steps * EPOCHS)
    optimizer = optax.adamw(schedule, weight_decay=DECAY)
    weights = _initial_weights(batch_of(rows[:1], 0), seed)
    state, random = optimizer.init(weights), np.random.default_rng(seed)

    @functools.partial(jax.jit, donate_argnums=(0, 1))
    def update(weights: Weights, state: optax.OptState, batch: Batch, step: int) -> tuple:
        gradients = jax.grad(_loss)(weights, batch, jax.random.key(step))
        updates, state = optimizer.update(gradients, state, weights)
        return optax.apply_updates(weights, updates), state

    for epoch in range(EPOCHS):
        for step, own in enumerate(random.permutation(rows)[: steps * BATCH].reshape(steps, BATCH)):
            weights, state = update(
                weights, state, batch_of(np.sort(own), epoch), epoch * steps + step
            )
    # Rounded as they are shipped.
    return {name: np.float32(np.float16(x)) for name, x in _for_inference(weights).items()}
