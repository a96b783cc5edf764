"""The losses of the heads that split a sentence's vector into meaning and language.

Vectors are [pairs, 2, width], with the two sides of a translation pair on the middle axis. Each
term is [pairs]: the sum over both sides.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

Terms = dict[str, jax.Array]


class Split(NamedTuple):
    original: jax.Array
    meaning: jax.Array
    language: jax.Array


def _cosine(a: jax.Array, b: jax.Array) -> jax.Array:
    # The epsilon is under the root, so the gradient is finite where a part is zero.
    squares = jnp.sum(a * a, axis=-1) * jnp.sum(b * b, axis=-1)
    return jnp.sum(a * b, axis=-1) * jax.lax.rsqrt(squares + 1e-12)


def _apart(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.sum(1 - _cosine(a, b), axis=1)


def _alike(a: jax.Array, b: jax.Array) -> jax.Array:
    return jnp.sum(jax.nn.relu(_cosine(a, b)), axis=1)


def _translations(x: jax.Array) -> jax.Array:
    return x[:, ::-1]


def _others(x: jax.Array, chosen: jax.Array) -> jax.Array:
    """`chosen` counts the sentences of both sides."""
    return x.reshape(-1, x.shape[-1])[chosen]


def cross_entropy(logits: jax.Array, languages: jax.Array) -> jax.Array:
    chosen = jnp.take_along_axis(jax.nn.log_softmax(logits), languages[..., None], axis=-1)
    return -chosen.sum(axis=(1, 2))


def residual_terms(split: Split, partners: jax.Array) -> Terms:
    """Fukushima, Kajiwara and Ninomiya. A partner is another sentence in the same language."""
    original, meaning, language = split
    their_language = _others(language, partners)
    return {
        "separation": _alike(meaning, language),
        "meaning": _apart(meaning, _translations(meaning))
        + _alike(meaning, _others(meaning, partners)),
        "language": _apart(language, their_language),
        "cross_reconstruction": _apart(original, meaning + their_language)
        + _apart(original, _translations(meaning) + language),
    }


def dream_terms(
    split: Split, partners: jax.Array, strangers: jax.Array, logits: jax.Array, languages: jax.Array
) -> Terms:
    """Tiyajamorn et al. A stranger is in any language, and `logits` come from the language part."""
    original, meaning, language = split
    return {
        "reconstruction": jnp.mean((meaning + language - original) ** 2, axis=-1).sum(axis=1),
        "meaning": _apart(meaning, _translations(meaning)) / 2
        + _alike(meaning, _others(meaning, strangers)),
        "language": _apart(language, _others(language, partners)),
        "identification": cross_entropy(logits, languages),
    }


def meat_terms(split: Split, logits: jax.Array) -> Terms:
    """Kuroda et al. `logits` are the discriminator's, from the meaning part."""
    original, meaning, language = split
    return {
        "reconstruction": _apart(meaning + language, original),
        "cross_reconstruction": _apart(_translations(meaning) + language, original),
        "language": _alike(language, _translations(language)) / 2,
        "adversarial": -jax.nn.log_softmax(logits).mean(axis=-1).sum(axis=1),
    }
