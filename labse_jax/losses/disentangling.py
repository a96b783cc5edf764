"""Losses for heads that split a sentence embedding into a meaning and a language embedding.

Vectors have the shape [pairs, 2, width], with a translation pair's two sides on the middle axis.
Each loss term has the shape [pairs].

In the formulas, `s` and `t` are a pair's original embeddings, and `s'` and `t'` those of other
sentences in the batch. The suffixes `M` and `L` mark the meaning and the language embedding.
`d(a, b) = 1 - cos(a, b)` pulls two vectors together; `h(a, b) = max(0, cos(a, b))` parts them.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp

LossTerms = dict[str, jax.Array]


class Decomposition(NamedTuple):
    """Sentence embeddings, and the meaning and language embeddings that a head makes of them."""

    original: jax.Array
    meaning: jax.Array
    language: jax.Array


def residual_terms(parts: Decomposition, same_language_indices: jax.Array) -> LossTerms:
    """Computes the loss terms of the residual meaning extractor.

        separation            h(sM, sL) + h(tM, tL)
        meaning               2 d(sM, tM) + h(sM, s'M) + h(tM, t'M)
        language              d(sL, s'L) + d(tL, t'L)
        cross_reconstruction  d(s, sM + s'L) + d(t, tM + t'L) + d(s, tM + sL) + d(t, sM + tL)

    Reference: Fukushima, Kajiwara and Ninomiya (MRL 2025).

    Args:
        parts: The batch's embeddings.
        same_language_indices: [pairs, 2], for each sentence another one in the same language, as
            an index into the batch's flattened sentences.

    Example:
        >>> import jax.numpy as jnp
        >>> x, y, z = jnp.eye(3)
        >>> meaning, language = jnp.array([[x, x]]), jnp.array([[y, z]])
        >>> parts = Decomposition(meaning + language, meaning, language)
        >>> terms = residual_terms(parts, same_language_indices=jnp.array([[0, 1]]))
        >>> print(f"{terms['separation'][0]:.1f}")  # Meaning and language are orthogonal.
        0.0
    """
    original, meaning, language = parts
    other_language = _gather_sentences(language, same_language_indices)
    return {
        "separation": _cosine_hinge(meaning, language),
        "meaning": (
            _cosine_distance(meaning, _swap_sides(meaning))
            + _cosine_hinge(meaning, _gather_sentences(meaning, same_language_indices))
        ),
        "language": _cosine_distance(language, other_language),
        "cross_reconstruction": (
            _cosine_distance(original, meaning + other_language)
            + _cosine_distance(original, _swap_sides(meaning) + language)
        ),
    }


def dream_terms(
    parts: Decomposition,
    same_language_indices: jax.Array,
    random_indices: jax.Array,
    logits: jax.Array,
    languages: jax.Array,
) -> LossTerms:
    """Computes the loss terms of DREAM.

        reconstruction  MSE(sM + sL, s) + MSE(tM + tL, t)
        meaning         d(sM, tM) + h(sM, s'M) + h(tM, t'M), with s' and t' in any language
        language        d(sL, s'L) + d(tL, t'L), with s' and t' in the languages of s and t
        identification  the language classifier's cross-entropy on sL and tL

    Reference: Tiyajamorn et al. (EMNLP 2021).

    Args:
        parts: The batch's embeddings.
        same_language_indices: [pairs, 2], for each sentence another one in the same language, as
            an index into the batch's flattened sentences.
        random_indices: [pairs, 2], likewise another sentence in any language.
        logits: [pairs, 2, languages], the classifier's output on the language embeddings.
        languages: [pairs, 2], each sentence's true language.
    """
    original, meaning, language = parts
    return {
        "reconstruction": jnp.mean((meaning + language - original) ** 2, axis=-1).sum(axis=1),
        "meaning": (
            _cosine_distance(meaning, _swap_sides(meaning)) / 2
            + _cosine_hinge(meaning, _gather_sentences(meaning, random_indices))
        ),
        "language": _cosine_distance(language, _gather_sentences(language, same_language_indices)),
        "identification": language_cross_entropy(logits, languages),
    }


def meat_terms(parts: Decomposition, logits: jax.Array) -> LossTerms:
    """Computes the loss terms of MEAT, which trains the head against a language discriminator.

        reconstruction        d(sM + sL, s) + d(tM + tL, t)
        cross_reconstruction  d(tM + sL, s) + d(sM + tL, t)
        language              h(sL, tL)
        adversarial           the discriminator's cross-entropy against the uniform distribution

    Reference: Kuroda et al. (COLING 2022).

    Args:
        parts: The batch's embeddings.
        logits: [pairs, 2, languages], the discriminator's output on the meaning embeddings.
    """
    original, meaning, language = parts
    return {
        "reconstruction": _cosine_distance(meaning + language, original),
        "cross_reconstruction": _cosine_distance(_swap_sides(meaning) + language, original),
        "language": _cosine_hinge(language, _swap_sides(language)) / 2,
        "adversarial": -jax.nn.log_softmax(logits).mean(axis=-1).sum(axis=1),
    }


def language_cross_entropy(logits: jax.Array, languages: jax.Array) -> jax.Array:
    """Computes a language classifier's softmax cross-entropy, summed over each pair's sides.

    Args:
        logits: [pairs, 2, languages].
        languages: [pairs, 2], each sentence's true language.
    """
    log_probabilities = jax.nn.log_softmax(logits)
    of_true_language = jnp.take_along_axis(log_probabilities, languages[..., None], axis=-1)
    return -of_true_language.sum(axis=(1, 2))


def _cosine(a: jax.Array, b: jax.Array) -> jax.Array:
    # The epsilon is under the root, so that the gradient is finite where a vector is zero.
    squared_norms = jnp.sum(a * a, axis=-1) * jnp.sum(b * b, axis=-1)
    return jnp.sum(a * b, axis=-1) * jax.lax.rsqrt(squared_norms + 1e-12)


def _cosine_distance(a: jax.Array, b: jax.Array) -> jax.Array:
    """Computes `d(a, b) = 1 - cos(a, b)`, summed over each pair's two sides."""
    return jnp.sum(1 - _cosine(a, b), axis=1)


def _cosine_hinge(a: jax.Array, b: jax.Array) -> jax.Array:
    """Computes `h(a, b) = max(0, cos(a, b))`, summed over each pair's two sides."""
    return jnp.sum(jax.nn.relu(_cosine(a, b)), axis=1)


def _swap_sides(vectors: jax.Array) -> jax.Array:
    """Replaces each sentence's vector with that of its translation."""
    return vectors[:, ::-1]


def _gather_sentences(vectors: jax.Array, indices: jax.Array) -> jax.Array:
    """Gathers vectors by flat index, in which pair `i` has the sentences `2i` and `2i + 1`."""
    return vectors.reshape(-1, vectors.shape[-1])[indices]
