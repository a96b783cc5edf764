"""Parquet tables, a batch at a time. pyarrow is imported late, because it is slow to load."""

import contextlib
import itertools
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import IO, Any

from labse_jax.errors import UserError
from labse_jax.formats.files import open_decompressed
from labse_jax.formats.reading import Reading
from labse_jax.formats.records import cells_of_record
from labse_jax.formats.rows import (
    Cells,
    Decided,
    OutputColumns,
    PairWriter,
    RowCopier,
    ScoredPair,
    Wanted,
)

_READ_ROWS, _WRITTEN_ROWS = 4096, 32768


@contextlib.contextmanager
def _opened(path: str) -> Iterator[Any]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with open_decompressed(path) as file:
            yield pq.ParquetFile(file, pre_buffer=False)
    except pa.ArrowException as error:
        raise UserError(f"{path}: cannot be read as Parquet ({error})") from None


def _values(column: Any) -> list[Any]:
    """Python's own types cannot hold every Arrow value, such as a time in nanoseconds."""
    import pyarrow as pa

    if pa.types.is_temporal(column.type):
        column = column.cast(pa.string())
    try:
        return list(column.to_pylist())
    except (ValueError, OverflowError):
        return [_value_or_description(column, at) for at in range(len(column))]


def _value_or_description(column: Any, at: int) -> Any:
    import pyarrow as pa

    try:
        return column[at].as_py()
    except UnicodeDecodeError:
        # As bytes, it is a bad row if it is one of the texts.
        return column[at].as_buffer().to_pybytes() if pa.types.is_string(column.type) else b"\xff"
    except (ValueError, OverflowError):
        return " ".join(column.slice(at, 1).to_string().split())


def _records(path: str) -> Iterator[dict[str, Any]]:
    with _opened(path) as table:
        for batch in table.iter_batches(_READ_ROWS):
            names = batch.schema.names
            for values in zip(*map(_values, batch.columns), strict=True):
                yield dict(zip(names, values, strict=True))


def read(path: str, wanted: Wanted, reading: Reading) -> Iterator[Cells]:
    for number, record in enumerate(_records(path), 1):
        try:
            yield cells_of_record(number, record, wanted)
        except ValueError as error:
            reading.bad_row(path, number, str(error), repr(record))


def _write(file: IO[bytes], pairs: Iterable[ScoredPair], columns: OutputColumns) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    names = columns.names
    schema = pa.schema([(name, pa.string()) for name in names])
    if columns.has_score:
        schema = schema.set(columns.score_column, pa.field("score", pa.float64()))
    records = (dict(zip(names, columns.values(pair), strict=True)) for pair in pairs)
    with pq.ParquetWriter(file, schema) as writer:
        while batch := list(itertools.islice(records, _WRITTEN_ROWS)):
            writer.write_table(pa.Table.from_pylist(batch, schema))


def _layout(path: str, wanted: Wanted, reading: Reading) -> Hashable:
    with _opened(path) as table:
        return tuple((field.name, field.type, field.nullable) for field in table.schema_arrow)


def _copy_kept(decided: Decided, files: Sequence[IO[bytes]], reading: Reading) -> None:
    import pyarrow.parquet as pq

    with contextlib.ExitStack() as stack:
        writer = None
        for (path,), decisions in decided:
            is_kept = (not decision.reason for decision in decisions)
            with _opened(path) as table:
                if writer is None:
                    writer = stack.enter_context(pq.ParquetWriter(files[0], table.schema_arrow))
                for batch in table.iter_batches(_READ_ROWS):
                    writer.write_batch(batch.filter(list(itertools.islice(is_kept, len(batch)))))


WRITER = PairWriter(_write)
COPIER = RowCopier(_layout, _copy_kept)
