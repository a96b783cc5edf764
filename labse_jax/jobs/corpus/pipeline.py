"""The Beam pipeline of `corpus clean`: clean each input, deduplicate across all, and write shards.

Deduplication is exact, by a group-by on buckets of sentence hashes. Only hashes and positions go
through Beam's shuffle, as raw arrays. The text stays in the parts' files.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from labse_jax.jobs.corpus.parts import HASH_DTYPE, CleaningTask
from labse_jax.jobs.corpus.shards import ShardWriter
from labse_jax.tasks.beam import Beam
from labse_jax.tasks.stages import Stage, add_tasks, run_stages

# There is a bucket of hashes for this many bytes of input, up to a limit. Set by judgement.
BUCKET_BYTES = 16 << 20
_MAX_BUCKETS = 4096

# A writer's number, the hashes of some of its sentences, and those sentences' int64 positions.
_HashBlock = tuple[int, bytes, bytes]


def run_pipeline(
    tasks: Sequence[CleaningTask],
    unfinished: Sequence[CleaningTask],
    writers: Sequence[ShardWriter],
    beam: Beam,
) -> None:
    """Runs cleaning, deduplication by hash, and the writing of shards as one Beam pipeline.

    Args:
        tasks: The task of every input.
        unfinished: Those of them whose parts do not exist yet.
        writers: The writers of all the parts.
        beam: Where to run.
    """
    if beam.runner == "dask":
        # Dask's runner would clean everything again for each step that waits for it.
        run_stages([Stage("Cleaning", "B", unfinished)], beam)
        unfinished = []
    buckets = min(_MAX_BUCKETS, 1 + sum(task.size for task in tasks) // BUCKET_BYTES)
    deduplicates = tasks[0].plan.settings.deduplicate

    def hash_blocks(writer: ShardWriter) -> Iterable[tuple[int, _HashBlock]]:
        """Gives a writer's hashes by bucket, or none if deduplication is switched off."""
        return _hashes_by_bucket(writer, buckets) if deduplicates else ()

    with beam.pipeline([task.output for task in unfinished]) as pipeline:
        # Beam's own start-up has to come first, to keep its import quiet.
        import apache_beam

        # A side input makes a step wait until that collection is complete.
        waits_for = []
        if unfinished:
            waits_for.append(apache_beam.pvalue.AsIter(add_tasks(pipeline, "Clean", unfinished)))
        numbered_writers = (
            pipeline
            | "List writers" >> apache_beam.Create(writers, reshuffle=True)
            | "Wait for the parts"
            >> apache_beam.Map(lambda writer, *_: (writer.number, writer), *waits_for)
        )
        duplicates = (
            numbered_writers
            | "Hash" >> apache_beam.FlatMapTuple(lambda _, writer: hash_blocks(writer))
            | "Group by bucket" >> apache_beam.GroupByKey()
            | "Find duplicates"
            >> apache_beam.FlatMapTuple(lambda _, blocks: _find_duplicates(blocks))
        )
        _ = (
            {"writer": numbered_writers, "duplicates": duplicates}
            | "Group by writer" >> apache_beam.CoGroupByKey()
            | "Write shards" >> apache_beam.Map(_write_shards)
        )


def _hashes_by_bucket(writer: ShardWriter, buckets: int) -> Iterator[tuple[int, _HashBlock]]:
    """Partitions a writer's sentence hashes modulo `buckets`, and yields each with its bucket."""
    start = 0
    for part, chunk in writer.chunks():
        hashes = part.read_hashes(chunk)
        bucket_of_hash = hashes % buckets
        order = np.argsort(bucket_of_hash, kind="stable")
        bucket_starts = np.searchsorted(bucket_of_hash[order], np.arange(1, buckets))
        for bucket, rows in enumerate(np.split(order, bucket_starts)):
            if len(rows):
                yield bucket, (writer.number, hashes[rows].tobytes(), (rows + start).tobytes())
        start += len(hashes)


def _find_duplicates(blocks: Iterable[_HashBlock]) -> Iterator[tuple[int, bytes]]:
    """Sorts one bucket by hash, and finds every sentence but the first with each hash.

    Yields:
        A writer's number, and the int64 positions of its duplicates in this bucket.
    """
    writer_numbers, hash_blocks, position_blocks = zip(*blocks, strict=True)
    hashes = np.frombuffer(b"".join(hash_blocks), HASH_DTYPE)
    positions = np.frombuffer(b"".join(position_blocks), np.int64)
    block_sizes = [len(block) // HASH_DTYPE.itemsize for block in hash_blocks]
    writers = np.repeat(writer_numbers, block_sizes)

    # By hash, and then in the corpus's order, so that the first occurrence is the one that stays.
    order = np.lexsort((positions, writers, hashes))
    repeats_previous = hashes[order[1:]] == hashes[order[:-1]]
    duplicates = order[1:][repeats_previous]

    duplicates = duplicates[np.argsort(writers[duplicates])]
    writer_changes = np.flatnonzero(np.diff(writers[duplicates])) + 1
    for rows in np.split(duplicates, writer_changes):
        if len(rows):
            yield int(writers[rows[0]]), positions[rows].tobytes()


def _write_shards(joined: tuple[int, dict[str, Any]]) -> None:
    """Runs one writer, which Beam's CoGroupByKey has joined with its duplicates' positions."""
    _, values = joined
    duplicates = np.sort(np.frombuffer(b"".join(values["duplicates"]), np.int64))
    for writer in values["writer"]:
        writer.write(duplicates)
