"""The forward passes of the filter's two small networks.

They take the array library as an argument, so that `benchmarks/filter/fit.py` trains with JAX the
same code that runs here with NumPy.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np

Weights = Mapping[str, Any]
# The classifier's classes. Those after the first are the reasons that it gives.
CLASSES = (
    "valid",
    "misaligned",
    "omission",
    "names",
    "numbers",
    "meaning",
    "wrong_language",
    "tokenisation",
    "poor_text",
)
# From this trust on, the encoder's features count in full. Set by judgement.
_FULL_TRUST = 0.5


def token_logits(weights: Weights, scalars: Any, vectors: Any, xp: Any = np) -> Any:
    """Rates tokens with a perceptron of two hidden layers.

    Args:
        weights: With names that begin `token/`.
        scalars, vectors: `[..., features]`, as in `TokenEvidence`.
        xp: NumPy, or `jax.numpy`.

    Returns:
        `[..., channels]`. Channel 0 is the logit that the token is an error. The others are
        learnt without labels of their own.
    """
    hidden = scalars @ weights["token/scalars"] + vectors @ weights["token/vectors"]
    hidden = xp.maximum(hidden + weights["token/bias"], 0)
    hidden = xp.maximum(hidden @ weights["token/hidden"] + weights["token/hidden_bias"], 0)
    return hidden @ weights["token/output"] + weights["token/output_bias"]


def learnt_features(weights: Weights, logits: Any, sentences: Any, xp: Any = np) -> Any:
    """Pools `[pairs, 2, tokens, channels]` token logits, and projects the sentence embeddings.

    Each channel gives its maximum on the worse and on the better side, and its mean softplus. The
    projections find the styles that tend to be badly translated.
    """
    by_side = logits.max(axis=2)
    total = xp.logaddexp(logits, 0).mean(axis=(1, 2))
    styles = sentences @ weights["style"]
    return xp.concatenate([by_side.max(axis=1) / 4, by_side.min(axis=1) / 4, total, styles], axis=1)


def encoder_gate(trust: Any, xp: Any = np) -> Any:
    """Returns the factor on the encoder's features: 0 in a language that it lacks, and up to 1."""
    return xp.minimum(trust / _FULL_TRUST, 1)


def class_logits(weights: Weights, inputs: Any, xp: Any = np) -> Any:
    """Classifies `[pairs, features]` standardised inputs, linearly plus one hidden layer."""
    hidden = xp.maximum(inputs @ weights["hidden"] + weights["hidden_bias"], 0)
    return hidden @ weights["output"] + inputs @ weights["linear"] + weights["output_bias"]
