import numpy as np
import pytest

from labse_jax.inference.batching import packed_batches
from labse_jax.tokens.packing import RowPacker
from tests.samples import random_sequences


@pytest.mark.parametrize("seed", range(8))
def test_every_sequence_lands_whole_in_one_row(seed):
    random = np.random.default_rng(seed)
    sequences = random_sequences(random, 400, longest=random.choice([3, 20, 300]))
    seen = []
    for rows, indices in packed_batches(sequences, groups=2, pad_id=0):
        for group, group_indices in enumerate(indices):
            for slot, index in enumerate(group_indices):
                is_in_slot = rows.segments[group] == slot + 1
                assert is_in_slot.any(axis=1).sum() == 1
                assert rows.tokens[group][is_in_slot].tolist() == sequences[index].tolist()
                assert rows.positions[group][is_in_slot].tolist() == list(range(is_in_slot.sum()))
                assert rows.starts[group, slot] == np.flatnonzero(is_in_slot)[0]
            seen += group_indices
    assert sorted(seen) == list(range(400))


def test_rows_are_nearly_full():
    sequences = random_sequences(np.random.default_rng(0), 3000, longest=30)
    capacity = sum(rows.tokens.size for rows, _ in packed_batches(sequences, 1, 0))
    assert sum(map(len, sequences)) / capacity > 0.99


def test_a_pair_goes_in_whole_or_not_at_all():
    packer = RowPacker(rows=1, row_length=8)
    assert not packer.add([1] * 5, [2] * 5)
    assert packer.add([3] * 4, [4] * 4)
    assert packer.packed(2, 0).tokens.tolist() == [[3] * 4 + [4] * 4]
