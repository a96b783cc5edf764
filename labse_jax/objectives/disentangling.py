"""A head on frozen vectors that parts meaning from language: residual, DREAM or MEAT."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from labse_jax.losses import disentangling as losses
from labse_jax.models.encoder import Params

TERMS = {
    "residual": ("separation", "meaning", "language", "cross_reconstruction"),
    "dream": ("reconstruction", "meaning", "language", "identification"),
    "meat": ("reconstruction", "cross_reconstruction", "language", "adversarial"),
}


def _affine(layer: Params, x: jax.Array) -> jax.Array:
    return jnp.matmul(x, layer["kernel"], precision="highest") + layer["bias"]


@dataclass(frozen=True)
class Disentangler:
    """Terms named in `without` are still logged, but add nothing to the loss."""

    method: str
    width: int
    languages: int
    batch_size: int
    without: tuple[str, ...] = ()

    def batch_spec(self) -> Any:
        by_side = jax.ShapeDtypeStruct((self.batch_size, 2), "int32")
        return {
            "vectors": jax.ShapeDtypeStruct((self.batch_size, 2, self.width), "float32"),
            "is_real": jax.ShapeDtypeStruct((self.batch_size,), "bool"),
            **dict.fromkeys(("languages", "partners", "strangers"), by_side),
        }

    def init(self, key: jax.Array) -> Params:
        """As PyTorch starts a linear layer, which is how the papers' heads start."""
        outputs = {"meaning": self.width}
        if self.method != "residual":
            outputs |= {"language": self.width, "classifier": self.languages}
        keys, bound = iter(jax.random.split(key, 2 * len(outputs))), self.width**-0.5
        return {
            name: {
                leaf: jax.random.uniform(next(keys), shape, minval=-bound, maxval=bound)
                for leaf, shape in (("kernel", (self.width, size)), ("bias", (size,)))
            }
            for name, size in outputs.items()
        }

    def _terms(self, params: Params, batch: Any) -> losses.Terms:
        original = batch["vectors"]
        meaning = _affine(params["meaning"], original)
        if self.method == "residual":
            split = losses.Split(original, meaning, original - meaning)
            return losses.residual_terms(split, batch["partners"])
        split = losses.Split(original, meaning, _affine(params["language"], original))
        if self.method == "meat":
            return losses.meat_terms(split, _affine(params["classifier"], meaning))
        logits = _affine(params["classifier"], split.language)
        return losses.dream_terms(
            split, batch["partners"], batch["strangers"], logits, batch["languages"]
        )

    def loss(self, params: Params, batch: Any, key: jax.Array) -> tuple[jax.Array, dict[str, Any]]:
        terms = {name: _mean(term, batch) for name, term in self._terms(params, batch).items()}
        total = jnp.sum(jnp.array([terms[name] for name in terms if name not in self.without]))
        counts = {"examples": batch["is_real"].sum(), "tokens": jnp.zeros(())}
        return total, {**{f"term/{name}": term for name, term in terms.items()}, **counts}


class AdversarialDisentangler(Disentangler):
    """MEAT, whose discriminator takes its step before the maps take theirs."""

    def gradients(
        self, params: Params, batch: Any, key: jax.Array, after_step: Callable[[Params], Params]
    ) -> tuple[tuple[jax.Array, dict[str, Any]], Params]:
        def discrimination(params: Params) -> jax.Array:
            meaning = jax.lax.stop_gradient(_affine(params["meaning"], batch["vectors"]))
            logits = _affine(params["classifier"], meaning)
            return _mean(losses.cross_entropy(logits, batch["languages"]), batch)

        its_loss, its_gradients = jax.value_and_grad(discrimination)(params)
        stepped = {**params, "classifier": after_step(its_gradients)["classifier"]}
        (loss, metrics), gradients = jax.value_and_grad(self.loss, has_aux=True)(
            stepped, batch, key
        )
        metrics["term/discriminator"] = its_loss
        return (loss, metrics), {**gradients, "classifier": its_gradients["classifier"]}


def _mean(term: jax.Array, batch: Any) -> jax.Array:
    return jnp.sum(term * batch["is_real"]) / jnp.maximum(batch["is_real"].sum(), 1)
