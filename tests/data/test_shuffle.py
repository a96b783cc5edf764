import tracemalloc

import numpy as np
import pytest

from labse_jax.data import shuffle
from labse_jax.data.ragged import Ragged


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr(shuffle, "RUN_BYTES", 40_000)
    monkeypatch.setattr(shuffle, "SHARD_BYTES", 40_000)


def sorted_chunks(count):
    for start in range(0, count, 100):
        numbers = range(start, min(start + 100, count))
        yield {
            "source": Ragged.from_ids([[n] * (1 + n % 3) for n in numbers]),
            "target": Ragged.from_ids([[-n] * (n % 4) for n in numbers]),
        }


def numbers_by_shard(count, cap=None, min_shards=3):
    shards = []
    for shard in shuffle.shuffle_into_shards(sorted_chunks(count), cap, min_shards, seed=0):
        numbers = [int(shard["source"][row][0]) for row in range(len(shard["source"]))]
        assert all(shard["target"][row].tolist() == [-n] * (n % 4) for row, n in enumerate(numbers))
        shards.append(numbers)
    return shards


@pytest.mark.parametrize("count", [0, 1, 2, 7, 1234, 20_000])
def test_every_example_comes_out_once(count):
    shards = numbers_by_shard(count)
    assert sorted(n for shard in shards for n in shard) == list(range(count))
    assert all(shards)


@pytest.mark.parametrize("cap", [None, 5000])
def test_any_stretch_of_a_sorted_file_is_spread_evenly(cap):
    shards = numbers_by_shard(20_000, cap)
    assert len({n for shard in shards for n in shard}) == (cap or 20_000)
    for shard in shards:
        quarters = np.bincount(np.array(shard[:400]) // 5000, minlength=4)
        assert quarters.min() > 60
        assert abs(np.corrcoef(shard, range(len(shard)))[0, 1]) < 0.12


def test_memory_does_not_grow_with_the_input():
    def peak(count):
        tracemalloc.start()
        for _ in shuffle.shuffle_into_shards(sorted_chunks(count), None, 1, seed=0):
            pass
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    assert peak(50_000) < 1.5 * peak(5_000)
