import jax
import jax.numpy as jnp
import numpy as np
import pytest

from labse_jax.objectives.ranking import RankingObjective
from labse_jax.sharding.layout import Layout
from labse_jax.tokens.packing import PairShape, RowPacker, stack
from tests import reference
from tests.samples import lively_params, random_sequences, tiny_config

CONFIG = tiny_config()
PARAMS = {name: lively_params(CONFIG, rows=128)[name] for name in ("table", "encoder")}
RANDOM = np.random.default_rng(2)
SENTENCES = random_sequences(RANDOM, 64)
# Each pair's source, target and two negatives. The last pair's slots stay empty.
KEYS = np.hstack([np.arange(32).reshape(16, 2), RANDOM.integers(0, 64, (16, 2))])
# The family of each pair, and those of its two negatives.
FAMILIES = np.hstack([np.arange(16)[:, None] % 6, RANDOM.integers(-1, 8, (16, 2))])
FAMILIES[15] = -1


def sharded_loss_and_gradients(layout, chunks, gather):
    pairs, packed = 16 // (layout.groups * chunks), []
    for part in np.arange(16).reshape(-1, pairs):
        packer = RowPacker(2 * pairs, 24)
        assert packer.add(*[SENTENCES[key] for key in KEYS[part[part < 15]].ravel()])
        packed.append(packer.packed(4 * pairs, 0))
    batch = {
        "rows": stack(packed),
        "keys": KEYS.reshape(-1, pairs, 4).astype(np.uint32),
        "families": FAMILIES.reshape(-1, pairs, 3).astype(np.int32),
        "valid": (np.arange(16) < 15).reshape(-1, pairs),
    }
    batch = jax.tree.map(lambda x: x.reshape(layout.groups, chunks, *x.shape[1:]), batch)
    shape = PairShape(chunks, pairs, 2 * pairs, 24)
    objective = RankingObjective(CONFIG, layout, shape, gather_negatives=gather, hard_negatives=2)
    assert jax.tree.map(np.shape, batch) == jax.tree.map(np.shape, objective.batch_spec())
    step = jax.value_and_grad(lambda p, b: objective.loss(p, b, jax.random.key(0))[0])
    return jax.jit(step)(layout.place(PARAMS), layout.global_batch(batch))


def plain_loss(params, pool_size):
    """Ranks one query at a time against the candidates of its block of `pool_size` pairs."""
    vectors = reference.embeddings(CONFIG, params, SENTENCES)
    queries, positives, allowed = [], [], np.zeros((30, 64))
    for pair in range(15):
        pool = [other for other in range(15) if other // pool_size == pair // pool_size]
        hard = [
            key
            for other in pool
            for key, family in zip(KEYS[other, 2:], FAMILIES[other, 1:], strict=True)
            if family not in (-1, FAMILIES[pair, 0]) and key not in KEYS[pair, :2]
        ]
        for side, more in ((0, hard), (1, [])):
            np.add.at(allowed[len(queries)], [*KEYS[pool, 1 - side], *more], 1)
            queries.append(KEYS[pair, side])
            positives.append(KEYS[pair, 1 - side])
    logits = 100 * (vectors[np.array(queries)] @ vectors.T - 0.3 * np.eye(64)[positives])
    totals = jax.nn.logsumexp(jnp.where(allowed > 0, logits, -jnp.inf), axis=1, b=allowed)
    return (totals - logits[np.arange(30), np.array(positives)]).sum() / 15


@pytest.mark.parametrize(("chunks", "gather"), [(2, True), (1, False)])
def test_eight_devices_give_the_plain_loss_and_gradients(chunks, gather):
    loss, gradients = sharded_loss_and_gradients(Layout.create(), chunks, gather)
    plain = jax.jit(jax.value_and_grad(plain_loss), static_argnums=1)
    expected_loss, expected_gradients = plain(PARAMS, 16 if gather else 2)
    assert loss == pytest.approx(float(expected_loss), rel=1e-5)
    reference.assert_trees_close(gradients, expected_gradients)
