"""Takes text from what Python programs hold it in: lists, data frames, Hugging Face datasets."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from labse_jax.errors import UserError, require
from labse_jax.formats.records import find_fields
from labse_jax.formats.rows import Wanted
from labse_jax.languages import UNKNOWN


def _text(value: Any, place: str) -> str:
    """A missing value, as pandas or Arrow marks an empty cell, is the empty text."""
    if hasattr(value, "as_py"):
        value = value.as_py()
    if not isinstance(value, str):
        is_missing = value is None or str(value) in ("nan", "<NA>", "NaT")
        require(is_missing, f"{place} is {type(value).__name__}, not str")
        return ""
    try:
        value.encode()
    except UnicodeEncodeError as error:
        raise UserError(
            f"{place} holds the lone surrogate {value[error.start]!a}, which is not text; "
            "it was cut inside an emoji, or decoded in the wrong encoding"
        ) from None
    return value


def _items(values: Any, name: str) -> Iterable[Any]:
    """A table gives its rows, each as a mapping from its columns' names."""
    # Iterating over these would give their columns.
    if hasattr(values, "itertuples"):
        columns = list(values.columns)
        names = columns if len(set(columns)) == len(columns) else range(len(columns))
        return (dict(zip(names, row, strict=True)) for row in values.itertuples(index=False))
    if hasattr(values, "iter_rows"):
        return values.iter_rows(named=True)
    if hasattr(values, "to_batches"):
        return (row for batch in values.to_batches() for row in batch.to_pylist())
    require(
        isinstance(values, Iterable)
        and not isinstance(values, str | bytes | Mapping | os.PathLike),
        f"{name} must be a list or another iterable, not {type(values).__name__}; "
        "labse_jax.jobs takes files",
    )
    return values


def _fields(record: Mapping[Any, Any], languages: Sequence[str], place: str) -> list[Any]:
    """A record's texts: those that its keys name, as in a file's header, or else all its fields."""
    try:
        fields, columns = find_fields(record, Wanted(tuple(languages)))
    except ValueError:
        raise UserError(
            f"{place} has the keys {list(record)[:8]}, which are not {' and '.join(languages)}"
        ) from None
    values = list(fields.values())
    if len(values) == len(languages) and (columns is None or UNKNOWN in languages):
        return values
    if columns is None:
        raise UserError(
            f"{place} has the columns {list(fields)[:8]}; pass only those with the text"
        )
    return [values[at] for at in columns]


def texts_of(values: Any, name: str, language: str = UNKNOWN) -> Iterator[str]:
    """Yields a text for each item, so that a missing one keeps its position.

    Args:
        values: An iterable of strings, or a table with one column or one called `text`.
        name: What messages call the argument.
        language: Chooses a table's column, if that is named for it.
    """
    for index, value in enumerate(_items(values, name)):
        if isinstance(value, Mapping):
            (value,) = _fields(value, [language], f"{name}[{index}]")
        yield _text(value, f"{name}[{index}]")


def pairs_of(values: Any, languages: Sequence[str] = (UNKNOWN, UNKNOWN)) -> Iterator[list[str]]:
    """Yields two stripped texts for each item: a pair, a table's row, or a `translation` field."""
    for index, pair in enumerate(_items(values, "pairs")):
        place = f"pairs[{index}]"
        sides = _fields(pair, languages, place) if isinstance(pair, Mapping) else pair
        texts = [text.strip() for text in texts_of(sides, place)]
        require(len(texts) == 2, f"{place} has {len(texts)} text(s), not 2")
        yield texts
