"""Trains a head that splits frozen sentence embeddings into meaning and language embeddings.

There are three methods: the residual extractor, DREAM and MEAT. `labse_jax.losses.disentangling`
has their formulas and references.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from labse_jax.losses import disentangling as losses
from labse_jax.sharding.layout import Params

# The names of each method's loss terms.
TERMS = {
    "residual": ("separation", "meaning", "language", "cross_reconstruction"),
    "dream": ("reconstruction", "meaning", "language", "identification"),
    "meat": ("reconstruction", "cross_reconstruction", "language", "adversarial"),
}


@dataclass(frozen=True)
class Disentangler:
    """The objective of a meaning head: the unweighted sum of one method's loss terms.

    The parameters are affine layers. The residual method has only `meaning`. DREAM and MEAT also
    have `language`, and a `classifier` of languages.

    Attributes:
        method: A key of `TERMS`.
        width: The size of a sentence embedding.
        languages: The number of languages.
        batch_size: The number of translation pairs in a batch.
        without: Terms that are logged but left out of the loss, for ablations.
    """

    method: str
    width: int
    languages: int
    batch_size: int
    without: tuple[str, ...] = ()

    def batch_spec(self) -> Any:
        """Returns the shapes of a global batch.

        `is_real` is false for padding. For each sentence, `partners` holds the flat index of
        another in the same language, and `strangers` that of another in any language.
        """
        per_sentence = jax.ShapeDtypeStruct((self.batch_size, 2), "int32")
        return {
            "vectors": jax.ShapeDtypeStruct((self.batch_size, 2, self.width), "float32"),
            "is_real": jax.ShapeDtypeStruct((self.batch_size,), "bool"),
            "languages": per_sentence,
            "partners": per_sentence,
            "strangers": per_sentence,
        }

    def init(self, key: jax.Array) -> Params:
        """Initialises each layer uniformly within `±1 / sqrt(width)`, as PyTorch does."""
        output_sizes = {"meaning": self.width}
        if self.method != "residual":
            output_sizes |= {"language": self.width, "classifier": self.languages}
        keys = iter(jax.random.split(key, 2 * len(output_sizes)))
        bound = self.width**-0.5

        def draw_uniform(*shape: int) -> jax.Array:
            return jax.random.uniform(next(keys), shape, minval=-bound, maxval=bound)

        return {
            name: {"kernel": draw_uniform(self.width, size), "bias": draw_uniform(size)}
            for name, size in output_sizes.items()
        }

    def loss(self, params: Params, batch: Any, key: jax.Array) -> tuple[jax.Array, dict[str, Any]]:
        """Computes the sum of the terms' batch means, with each mean as a metric."""
        terms = self._loss_terms(params, batch)
        means = {name: _mean_over_real_pairs(term, batch) for name, term in terms.items()}
        loss = jnp.sum(jnp.array([means[name] for name in means if name not in self.without]))
        metrics = {f"term/{name}": mean for name, mean in means.items()}
        metrics |= {"examples": batch["is_real"].sum(), "tokens": jnp.zeros(())}
        return loss, metrics

    def _loss_terms(self, params: Params, batch: Any) -> losses.LossTerms:
        """Applies the head, and computes the method's loss terms for each pair."""
        original = batch["vectors"]
        meaning = _affine(params["meaning"], original)
        if self.method == "residual":
            parts = losses.Decomposition(original, meaning, original - meaning)
            return losses.residual_terms(parts, batch["partners"])
        parts = losses.Decomposition(original, meaning, _affine(params["language"], original))
        if self.method == "meat":
            return losses.meat_terms(parts, _affine(params["classifier"], meaning))
        logits = _affine(params["classifier"], parts.language)
        return losses.dream_terms(
            parts, batch["partners"], batch["strangers"], logits, batch["languages"]
        )


class AdversarialDisentangler(Disentangler):
    """MEAT's objective, which alternates between the language discriminator and the head."""

    def gradients(
        self,
        params: Params,
        batch: Any,
        key: jax.Array,
        params_after_update: Callable[[Params], Params],
    ) -> tuple[tuple[jax.Array, dict[str, Any]], Params]:
        """Computes the discriminator's gradient, then the head's against the updated discriminator.

        One optimiser step on the result equals a step of the discriminator followed by a step of
        the head. `labse_jax.training.interfaces.HasOwnGradients` explains the arguments.
        """

        def discriminator_loss(params: Params) -> jax.Array:
            meaning = jax.lax.stop_gradient(_affine(params["meaning"], batch["vectors"]))
            logits = _affine(params["classifier"], meaning)
            cross_entropy = losses.language_cross_entropy(logits, batch["languages"])
            return _mean_over_real_pairs(cross_entropy, batch)

        discriminator_value, discriminator_gradients = jax.value_and_grad(discriminator_loss)(
            params
        )
        updated_discriminator = params_after_update(discriminator_gradients)["classifier"]
        (loss, metrics), gradients = jax.value_and_grad(self.loss, has_aux=True)(
            {**params, "classifier": updated_discriminator}, batch, key
        )
        metrics["term/discriminator"] = discriminator_value
        gradients["classifier"] = discriminator_gradients["classifier"]
        return (loss, metrics), gradients


def _affine(layer: Params, x: jax.Array) -> jax.Array:
    return jnp.matmul(x, layer["kernel"], precision="highest") + layer["bias"]


def _mean_over_real_pairs(values: jax.Array, batch: Any) -> jax.Array:
    """Averages a [pairs] array, leaving out the batch's padding."""
    return jnp.sum(values * batch["is_real"]) / jnp.maximum(batch["is_real"].sum(), 1)
