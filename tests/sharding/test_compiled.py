import json

import jax
import numpy as np
import pytest
from jax.sharding import Mesh, PartitionSpec

from labse_jax.hardware.chips import Slice
from labse_jax.sharding.compiled import received_bytes
from tests.samples import TINY_GIN

BYTES_PER_DEVICE = 4 * 16 * 32


@pytest.mark.parametrize(("axes", "size"), [("a", 2), ("b", 4), (("a", "b"), 8)])
@pytest.mark.parametrize(
    ("collective", "received_per_byte"),
    [
        (jax.lax.all_gather, lambda size: size - 1),
        (jax.lax.psum, lambda size: 2 * (size - 1) / size),
        (lambda x, axes: jax.lax.psum_scatter(x, axes, tiled=True), lambda size: (size - 1) / size),
    ],
)
def test_the_bytes_of_a_collective_are_those_of_a_ring(collective, received_per_byte, axes, size):
    mesh, rows = Mesh(np.reshape(jax.devices(), (2, 4)), ("a", "b")), PartitionSpec(("a", "b"))
    mapped = jax.shard_map(lambda x: collective(x, axes), mesh=mesh, in_specs=rows, out_specs=rows)
    text = jax.jit(mapped).lower(np.ones((8 * 16, 32), np.float32)).compile().as_text()
    assert received_bytes(text, 8) == BYTES_PER_DEVICE * received_per_byte(size)


def test_a_plan_counts_the_time_of_collectives(cli, monkeypatch):
    monkeypatch.setattr(Slice, "compile_only_devices", lambda _: jax.devices())
    flags = f"--gin_file={TINY_GIN}", "--gin_bindings=Run.stages = ['rank']", "--json"
    status, output, errors = cli("plan", "--tpu=v6e-8", *flags)
    assert status == 0, errors
    (stage,) = json.loads(output)["estimate"]
    # A tiny model has next to no matrix multiplications.
    assert stage["least_ms_per_step"] == stage["collectives_ms"] > 0
