import jax
import numpy as np

from labse_jax.inference import onednn
from labse_jax.inference.layerwise import LayerwiseRunner
from tests.samples import random_sequences, tiny_model


def test_transposed_kernels_give_the_plain_vectors(monkeypatch):
    # Wide enough for XLA to hand the matrix multiplications to oneDNN, where it can.
    model = tiny_model(width=256, feed_forward=512)
    sequences = random_sequences(np.random.default_rng(0), 300, longest=70)
    plain = LayerwiseRunner(model, "float32")(sequences)
    monkeypatch.setattr(onednn, "is_faster", lambda config: True)
    np.testing.assert_allclose(LayerwiseRunner(model, "float32")(sequences), plain, atol=1e-4)


def test_an_option_that_xla_refuses_turns_it_off(monkeypatch):
    monkeypatch.setattr(jax.version, "__version_info__", (1, 0, 0))
    monkeypatch.setitem(onednn.COMPILER_OPTIONS, "xla_cpu_no_such_option", True)
    assert not onednn.is_available.__wrapped__()
