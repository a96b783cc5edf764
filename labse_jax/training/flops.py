"""Counts a step's matrix products. XLA's own count takes a loop's body only once."""

import math
from typing import Any

import jax
import jax.extend.core

from labse_jax.training.interfaces import Objective, Params


def model_flops(objective: Objective, frozen: Params) -> int:
    """The usual measure: three forward passes over the whole batch, with nothing done twice."""
    key = jax.eval_shape(jax.random.key, 0)
    params = {**frozen, **jax.eval_shape(objective.init, key)}
    return 3 * product_flops(jax.make_jaxpr(objective.loss)(params, objective.batch_spec(), key))


def product_flops(program: Any) -> int:
    total = 0
    for equation in getattr(program, "jaxpr", program).eqns:
        if equation.primitive.name == "dot_general":
            (summed, _), _ = equation.params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
            total += 2 * depth * math.prod(equation.outvars[0].aval.shape)
        repeats = 1
        if equation.primitive.name == "scan":
            repeats = equation.params["length"]
        elif equation.primitive.name == "shard_map":
            repeats = equation.params["mesh"].size
        total += repeats * sum(
            map(product_flops, jax.extend.core.jaxprs_in_params(equation.params))
        )
    return total
