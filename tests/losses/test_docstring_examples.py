import doctest

import pytest

from labse_jax.losses import disentangling, masked_lm, ranking, translation


@pytest.mark.parametrize(
    "module", [disentangling, masked_lm, ranking, translation], ids=lambda module: module.__name__
)
def test_the_examples_print_what_they_show(module):
    results = doctest.testmod(module, verbose=False)
    assert results.attempted > 0
    assert results.failed == 0
