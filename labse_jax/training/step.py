"""The training state, and the step that updates it from one batch."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from labse_jax.sharding.layout import Layout, Params
from labse_jax.training.interfaces import HasOwnGradients, Objective

# Without the second option, a deterministic scatter, such as the embedding matrix's gradient,
# becomes a loop over its tokens.
_DETERMINISTIC_OPTIONS: dict[str, str | bool] = {
    "xla_gpu_deterministic_ops": True,
    "xla_gpu_enable_scatter_determinism_expander": True,
}


class State(NamedTuple):
    """The training state. Checkpoints store it under these names."""

    step: jax.Array  # The number of updates so far.
    params: Params  # The trained parameters.
    moments: Any  # The optimiser's state.


def fresh_state(optimizer: optax.GradientTransformation, params: Params) -> State:
    """Creates the state at step 0, with zero moments."""
    return State(jnp.zeros((), jnp.int32), params, optimizer.init(params))


def state_spec(
    objective: Objective, optimizer: optax.GradientTransformation, layout: Layout
) -> Any:
    """Computes the shapes and shardings of an objective's `State`, without allocating it."""
    shapes = jax.eval_shape(lambda: fresh_state(optimizer, objective.init(jax.random.key(0))))
    return layout.specs(shapes)


def random_params(objective: Objective, layout: Layout, seed: int) -> Params:
    """Initialises parameters at random, directly in their shards. Any mesh gets the same values."""
    shardings = layout.shardings(jax.eval_shape(objective.init, jax.random.key(seed)))
    return jax.jit(lambda: objective.init(jax.random.key(seed)), out_shardings=shardings)()


def train_step(
    objective: Objective,
    optimizer: optax.GradientTransformation,
    seed: int,
    state: State,
    frozen: Params,
    batch: Any,
) -> tuple[State, dict[str, jax.Array]]:
    """Computes the gradients on one batch, and applies one optimiser update.

    Args:
        objective: The model and its loss.
        optimizer: The optimiser whose state is `state.moments`.
        seed: With `state.step`, it determines dropout, so a resumed run repeats its steps exactly.
        state: The state before the update.
        frozen: Parameters that the loss needs, but that are not trained.
        batch: A global batch.

    Returns:
        The new state, and the objective's metrics together with `loss` and `gradient_norm`.
    """
    key = jax.random.fold_in(jax.random.key(seed), state.step)

    def apply_gradients(gradients: Params) -> State:
        updates, moments = optimizer.update(gradients, state.moments, state.params)
        return State(state.step + 1, optax.apply_updates(state.params, updates), moments)

    def compute_loss(params: Params) -> tuple[jax.Array, dict[str, Any]]:
        return objective.loss({**frozen, **params}, batch, key)

    if isinstance(objective, HasOwnGradients):
        (loss, metrics), gradients = objective.gradients(
            state.params, batch, key, lambda gradients: apply_gradients(gradients).params
        )
    else:
        (loss, metrics), gradients = jax.value_and_grad(compute_loss, has_aux=True)(state.params)
    new_state = apply_gradients(gradients)
    return new_state, {"loss": loss, "gradient_norm": optax.tree.norm(gradients), **metrics}


def compiled_step(
    objective: Objective,
    optimizer: optax.GradientTransformation,
    layout: Layout,
    seed: int,
    is_deterministic: bool = False,
) -> Any:
    """Jits `train_step` as a sharded function of `(state, frozen, batch)` that donates `state`.

    With `is_deterministic`, a GPU adds in a fixed order, as CPUs and TPUs always do.
    """
    shardings = layout.shardings(state_spec(objective, optimizer, layout))
    return jax.jit(
        functools.partial(train_step, objective, optimizer, seed),
        in_shardings=(shardings, None, layout.by_group),
        out_shardings=(shardings, layout.replicated),
        donate_argnums=0,
        compiler_options=_DETERMINISTIC_OPTIONS if is_deterministic else None,
    )
