import math

import jax
import numpy as np
import optax
import pytest

from labse_jax.objectives.disentangling import TERMS, AdversarialDisentangler, Disentangler
from labse_jax.recipes.disentangle.pair_vectors import another_of_its_kind
from labse_jax.training.optimizer import Schedule, build_optimizer
from labse_jax.training.step import fresh_state, train_step

PAIRS, REAL, WIDTH = 8, 7, 5


def random_batch(seed):
    random = np.random.default_rng(seed)
    return {
        "vectors": random.normal(size=(PAIRS, 2, WIDTH)).astype(np.float32),
        "languages": random.integers(3, size=(PAIRS, 2)),
        "partners": random.integers(2 * REAL, size=(PAIRS, 2)),
        "strangers": random.integers(2 * REAL, size=(PAIRS, 2)),
        "is_real": np.arange(PAIRS) < REAL,
    }


def d(a, b):
    """Computes the cosine distance."""
    return 1 - a @ b / np.linalg.norm(a) / np.linalg.norm(b)


def h(a, b):
    """Computes the cosine hinge, max(0, cos)."""
    return max(0, 1 - d(a, b))


def plain_terms(method, params, batch, row):
    """Computes the papers' formulas for one pair. `s2` and `t2` are the other sentences."""

    def affine(name, x):
        return x @ np.asarray(params[name]["kernel"], float) + np.asarray(params[name]["bias"])

    def m(x):
        return affine("meaning", x)

    def lang(x):
        return x - m(x) if method == "residual" else affine("language", x)

    def log_p(x):
        logits = affine("classifier", x)
        return logits - np.log(np.exp(logits).sum())

    sentences = batch["vectors"].reshape(-1, WIDTH).astype(float)
    (s, t), (s2, t2) = sentences[2 * row : 2 * row + 2], sentences[batch["partners"][row]]
    if method == "residual":
        return (
            h(m(s), lang(s)) + h(m(t), lang(t)),
            2 * d(m(s), m(t)) + h(m(s), m(s2)) + h(m(t), m(t2)),
            d(lang(s), lang(s2)) + d(lang(t), lang(t2)),
            d(s, m(s) + lang(s2))
            + d(t, m(t) + lang(t2))
            + d(s, m(t) + lang(s))
            + d(t, m(s) + lang(t)),
        )
    if method == "dream":
        (s3, t3), (of_s, of_t) = sentences[batch["strangers"][row]], batch["languages"][row]
        return (
            np.mean((m(s) + lang(s) - s) ** 2) + np.mean((m(t) + lang(t) - t) ** 2),
            d(m(s), m(t)) + h(m(s), m(s3)) + h(m(t), m(t3)),
            d(lang(s), lang(s2)) + d(lang(t), lang(t2)),
            -log_p(lang(s))[of_s] - log_p(lang(t))[of_t],
        )
    return (
        d(m(s) + lang(s), s) + d(m(t) + lang(t), t),
        d(m(s) + lang(t), t) + d(m(t) + lang(s), s),
        h(lang(s), lang(t)),
        -log_p(m(s)).mean() - log_p(m(t)).mean(),
    )


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("method", TERMS)
def test_each_term_is_the_plain_one_and_can_be_switched_off(method, seed):
    objective = Disentangler(method, WIDTH, 3, PAIRS, without=TERMS[method][seed : seed + 1])
    params, batch = objective.init(jax.random.key(seed)), random_batch(seed)
    loss, metrics = jax.jit(objective.loss)(params, batch, None)
    expected = np.mean([plain_terms(method, params, batch, row) for row in range(REAL)], axis=0)
    np.testing.assert_allclose([metrics[f"term/{x}"] for x in TERMS[method]], expected, atol=1e-5)
    assert loss == pytest.approx(expected.sum() - expected[seed], abs=1e-5)


def test_gradients_are_finite_where_the_language_part_is_zero():
    identity = {"meaning": {"kernel": np.eye(WIDTH), "bias": np.zeros(WIDTH)}}
    loss = Disentangler("residual", WIDTH, 3, PAIRS).loss
    gradients, _ = jax.jit(jax.grad(loss, has_aux=True))(identity, random_batch(0), None)
    assert all(np.isfinite(x).all() for x in jax.tree.leaves(gradients))


def test_a_meat_step_equals_two_alternating_optimiser_steps():
    objective = AdversarialDisentangler("meat", WIDTH, 3, PAIRS)
    optimizer = build_optimizer(
        Schedule(9, 0.1, weight_decay=0, max_gradient_norm=math.inf, decays=False, epsilon=1e-8)
    )
    maps, adam = objective.init(jax.random.key(0)), optax.adam(0.1)
    state, discriminator = fresh_state(optimizer, dict(maps)), maps.pop("classifier")
    moments = adam.init(discriminator), adam.init(maps)

    @jax.jit
    def alternating_step(discriminator, maps, moments, batch):
        def discriminator_loss(discriminator):
            meaning = batch["vectors"] @ maps["meaning"]["kernel"] + maps["meaning"]["bias"]
            logits = meaning @ discriminator["kernel"] + discriminator["bias"]
            losses = optax.softmax_cross_entropy_with_integer_labels(logits, batch["languages"])
            return losses[:REAL].sum(axis=1).mean()

        update, first = adam.update(jax.grad(discriminator_loss)(discriminator), moments[0])
        discriminator = optax.apply_updates(discriminator, update)
        head_gradient = jax.grad(
            lambda maps: objective.loss({**maps, "classifier": discriminator}, batch, None)[0]
        )
        update, second = adam.update(head_gradient(maps), moments[1])
        return discriminator, optax.apply_updates(maps, update), (first, second)

    step = jax.jit(lambda state, batch: train_step(objective, optimizer, 0, state, {}, batch)[0])
    for batch in map(random_batch, range(3)):
        state = step(state, batch)
        discriminator, maps, moments = alternating_step(discriminator, maps, moments, batch)
    expected = jax.tree.leaves({**maps, "classifier": discriminator})
    for ours, theirs in zip(jax.tree.leaves(state.params), expected, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_a_partner_is_any_other_of_the_same_language_or_else_the_sentence_itself():
    kinds, random = np.array([2, 0, 2, 1, 2, 0]), np.random.default_rng(0)
    drawn = np.array([another_of_its_kind(kinds, random) for _ in range(50)])
    assert [set(column) for column in drawn.T] == [{2, 4}, {5}, {0, 4}, {3}, {0, 2}, {1}]
