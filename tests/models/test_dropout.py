import jax
import jax.numpy as jnp
import numpy as np
import pytest

from labse_jax.models.dropout import Dropout, hashed_mask


@pytest.mark.parametrize("p", [0.5, 0.9])
def test_masks_are_as_even_and_independent_as_coin_tosses(p):
    keys = jax.random.split(jax.random.key(3), 16)
    masks = np.array(jax.vmap(lambda key: hashed_mask(key, p, (256, 128)))(keys))
    scores = (masks - p) / np.sqrt(p * (1 - p))

    def is_noise(x, axis=None):
        """Tells whether every sum along `axis` is within five standard deviations of zero."""
        sums = x.sum(axis)
        return np.abs(sums / np.sqrt(x.size / np.size(sums))).max() < 5

    assert all(is_noise(scores, axis) for axis in (None, (0, 1), (0, 2), (1, 2)))
    for axis in range(3):
        assert all(is_noise(scores * np.roll(scores, by, axis), (1, 2)) for by in (1, 2, 3, 5))


def test_what_is_kept_is_scaled_up_in_training_only():
    x, rngs = jnp.ones(4000), {"dropout": jax.random.key(0)}
    dropped = Dropout(0.2, train=True).apply({}, x, rngs=rngs)
    assert set(np.unique(dropped)) == {0, 1.25} and dropped.mean() == pytest.approx(1, abs=0.03)
    np.testing.assert_array_equal(Dropout(0.2, train=False).apply({}, x), x)
