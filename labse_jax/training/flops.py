"""Counts the FLOPs of a training step's matrix multiplications, from its jaxpr.

XLA's own cost analysis is not used, because it counts a loop's body only once.
"""

import math
from typing import Any

import jax
import jax.extend.core

from labse_jax.sharding.layout import Params
from labse_jax.training.interfaces import Objective


def model_flops(objective: Objective, frozen: Params) -> int:
    """Counts the model FLOPs of one step on a global batch, as three times the forward pass.

    Recomputation is not counted, as in model FLOPs utilisation (Chowdhery et al., 2022, "PaLM").

    Args:
        objective: The model and its loss.
        frozen: The stage's frozen parameters, or their shapes.
    """
    key = jax.eval_shape(jax.random.key, 0)
    params = {**frozen, **jax.eval_shape(objective.init, key)}
    forward_pass = jax.make_jaxpr(objective.loss)(params, objective.batch_spec(), key)
    return 3 * _matmul_flops(forward_pass)


def _matmul_flops(jaxpr: Any) -> int:
    """Adds up the FLOPs of every `dot_general` in a jaxpr, open or closed, and in those nested."""
    total = 0
    for equation in getattr(jaxpr, "jaxpr", jaxpr).eqns:
        if equation.primitive.name == "dot_general":
            total += _dot_general_flops(equation)
        for nested in jax.extend.core.jaxprs_in_params(equation.params):
            total += _execution_count(equation) * _matmul_flops(nested)
    return total


def _dot_general_flops(equation: Any) -> int:
    """Counts one multiplication and one addition for each term of each output element."""
    (contracted_axes, _), _ = equation.params["dimension_numbers"]
    terms = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted_axes)
    return 2 * terms * math.prod(equation.outvars[0].aval.shape)


def _execution_count(equation: Any) -> int:
    """Returns how often an equation runs its nested jaxpr, over all devices."""
    if equation.primitive.name == "scan":
        return equation.params["length"]
    if equation.primitive.name == "shard_map":
        return equation.params["mesh"].size
    return 1
