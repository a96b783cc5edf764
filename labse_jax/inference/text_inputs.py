"""Extracts texts and pairs from lists, data frames, Arrow tables and Hugging Face datasets."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from labse_jax.errors import UserError, require
from labse_jax.formats.records import find_fields
from labse_jax.formats.rows import Wanted
from labse_jax.languages import UNKNOWN


def _to_text(value: Any, place: str) -> str:
    """Checks that a value is valid text. An empty cell of pandas or Arrow becomes `""`.

    Args:
        value: One item of the caller's input.
        place: What error messages call the item, such as `sentences[3]`.
    """
    if hasattr(value, "as_py"):  # An Arrow scalar.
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


def _iterate_items(values: Any, name: str) -> Iterable[Any]:
    """Iterates over a table's rows, as mappings from column names, or over an iterable's items.

    Plain iteration over a table would give its columns. `name` is for error messages.
    """
    if hasattr(values, "itertuples"):  # pandas
        columns = list(values.columns)
        has_distinct_names = len(set(columns)) == len(columns)
        names = columns if has_distinct_names else range(len(columns))
        return (dict(zip(names, row, strict=True)) for row in values.itertuples(index=False))
    if hasattr(values, "iter_rows"):  # Polars
        return values.iter_rows(named=True)
    if hasattr(values, "to_batches"):  # Arrow
        return (row for batch in values.to_batches() for row in batch.to_pylist())
    require(
        isinstance(values, Iterable)
        and not isinstance(values, str | bytes | Mapping | os.PathLike),
        f"{name} must be a list or another iterable, not {type(values).__name__}; "
        "labse_jax.jobs takes files",
    )
    return values


def _select_text_fields(
    record: Mapping[Any, Any], languages: Sequence[str], place: str
) -> list[Any]:
    """Selects one field of a record for each language.

    Keys choose the fields as a file's header would. A record with exactly one field for each
    language is taken whole if its keys do not tell, or if a language is unknown.
    """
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
    return [values[column] for column in columns]


def texts_of(values: Any, name: str, language: str = UNKNOWN) -> Iterator[str]:
    """Yields a text for each item, so that a missing one keeps its position.

    Args:
        values: An iterable of strings, or a table with one column or one called `text`.
        name: What messages call the argument.
        language: Chooses a table's column, if that is named for it.
    """
    for index, value in enumerate(_iterate_items(values, name)):
        place = f"{name}[{index}]"
        if isinstance(value, Mapping):
            (value,) = _select_text_fields(value, [language], place)
        yield _to_text(value, place)


def vectors_of(values: Any, name: str) -> np.ndarray | None:
    """Returns an argument as a matrix if it is an array of numbers, and None if it may be text.

    Args:
        values: An array of NumPy, JAX or PyTorch, with a row for each sentence.
        name: What messages call the argument.
    """
    if not hasattr(values, "__dlpack__") or np.asarray(values).dtype.kind not in "fiuV":
        return None
    vectors = np.asarray(values)
    require(
        vectors.ndim == 2 and vectors.shape[1],
        f"{name} must be text or a matrix with a row for each vector, not of shape {vectors.shape}",
    )
    if vectors.dtype not in (np.float16, np.float32):
        vectors = vectors.astype(np.float32)
    bad_rows = np.flatnonzero(~np.isfinite(vectors.sum(axis=1, dtype=np.float32)))
    if len(bad_rows):
        raise UserError(f"{name}[{bad_rows[0]}] is not finite")
    return vectors


def pairs_of(values: Any, languages: Sequence[str] = (UNKNOWN, UNKNOWN)) -> Iterator[list[str]]:
    """Yields the two texts of each item, stripped of surrounding whitespace.

    Args:
        values: An iterable of pairs, or a table with two columns or with a `translation` column.
        languages: Choose a table's columns, if those are named for them.
    """
    for index, pair in enumerate(_iterate_items(values, "pairs")):
        place = f"pairs[{index}]"
        if isinstance(pair, Mapping):
            pair = _select_text_fields(pair, languages, place)
        texts = [text.strip() for text in texts_of(pair, place)]
        require(len(texts) == 2, f"{place} has {len(texts)} text(s), not 2")
        yield texts
