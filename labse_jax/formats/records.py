"""Finds the texts in a record with named fields, from JSON, Parquet or a Hugging Face data set."""

import functools
import json
from collections.abc import Mapping
from typing import Any

from labse_jax.formats.columns import find_columns, languages_of_columns
from labse_jax.formats.rows import Cells, Wanted
from labse_jax.languages import UNKNOWN, is_same_language, language_or_none

_find_keys = functools.lru_cache(maxsize=64)(find_columns)
_languages_of_keys = functools.lru_cache(maxsize=64)(languages_of_columns)


def cells_of_record(number: int, record: Any, wanted: Wanted) -> Cells:
    """Reads an object, a list of strings or one string.

    Raises:
        ValueError: With the cause, if the record does not hold the wanted texts.
    """
    sides = len(wanted.languages)
    if isinstance(record, list) and any(isinstance(column, int) for column in wanted.columns):
        record = {f"column_{at}": field for at, field in enumerate(record, 1)}
    if not isinstance(record, Mapping):
        return Cells(number, _checked(record if isinstance(record, list) else [record], sides))
    fields, columns = find_fields(record, wanted)
    keys = tuple(fields)
    if columns is None:
        raise ValueError(_expected_keys(keys, wanted))
    # A table's missing cell is an empty text.
    texts = ["" if fields[keys[at]] is None else fields[keys[at]] for at in columns]
    others = {key: fields[key] for at, key in enumerate(keys) if at not in columns}
    cells = _checked(texts, sides) + list(map(_as_cell, others.values()))
    return Cells(number, cells, list(map(_as_cell, others)), _languages_of_keys(keys, columns))


def find_fields(
    record: Mapping[Any, Any], wanted: Wanted
) -> tuple[dict[str, Any], tuple[int, ...] | None]:
    """A record's fields, with those of `translation` first, and the positions of the texts.

    The positions are None if the keys do not tell them.

    Raises:
        ValueError: If the keys name other languages than the wanted ones.
    """
    translations = _translations(record, wanted)
    fields = dict(translations)
    for key, field in record.items():
        if key != "translation" or not translations:
            fields[f"{key}_" if key in translations else str(key)] = field
    if positions := tuple(column for column in wanted.columns if isinstance(column, int)):
        return fields, positions if max(positions) < len(fields) else None
    if wanted.columns:
        return fields, _find_keys(tuple(fields), wanted)
    if columns := _find_keys(tuple(translations or fields), wanted):
        return fields, columns
    # The keys of `translation` are languages, however rare.
    is_unnamed_pair = len(translations) == 2 and wanted.languages == (UNKNOWN, UNKNOWN)
    if is_unnamed_pair or len(fields) == len(wanted.languages) == 1:
        return fields, tuple(range(len(wanted.languages)))
    return fields, None


def _checked(values: list[Any], sides: int) -> list[str]:
    # Some writers of Parquet store text as plain bytes.
    texts = [value.decode() if isinstance(value, bytes) else value for value in values]
    if len(texts) != sides or not all(isinstance(text, str) for text in texts):
        raise ValueError(f"expected {sides} string(s)")
    for text in texts:
        text.encode()  # JSON can spell half of a surrogate pair, which is not text.
        if "\0" in text:
            raise ValueError("the text holds a NUL character")
    return texts


def _translations(record: Mapping[str, Any], wanted: Wanted) -> Mapping[str, Any]:
    """The texts by language, from the `translation` field of Hugging Face's parallel sets.

    That is a struct with a field for each language, an Arrow map, or the two lists of
    `TranslationVariableLanguages`. In the last two, a row may lack a language.
    """
    field = record.get("translation")
    if isinstance(field, Mapping) and not isinstance(field.get("language"), list):
        return field
    if isinstance(field, Mapping):
        entries = list(zip(field["language"], field.get("translation") or (), strict=True))
    elif isinstance(field, list) and field and all(isinstance(entry, tuple) for entry in field):
        entries = field
    else:
        return {}
    # Of several translations into one language, the first counts.
    texts: dict[str, Any] = {}
    for code, text in entries:
        texts.setdefault(str(code), text)
    present = [language_or_none(code) or UNKNOWN for code in texts]
    for language in wanted.languages:
        if language != UNKNOWN and not any(is_same_language(language, x) for x in present):
            texts[language] = None
    return dict(sorted(texts.items()))


def _expected_keys(keys: tuple[str, ...], wanted: Wanted) -> str:
    if positions := [column for column in wanted.columns if isinstance(column, int)]:
        return f"there is no column {max(positions) + 1}; found {list(keys)[:8]}"
    usual = '"text"' if len(wanted.languages) == 1 else '"source" and "target"'
    example = ",".join(["KEY"] * len(wanted.languages))
    expected = " and ".join(map(repr, wanted.columns))
    expected = expected or f"{usual}, language codes, or keys chosen as FILE:{example}"
    return f"expected the keys {expected}; found {list(keys)[:8]}"


def _as_cell(value: object) -> str:
    if isinstance(value, bytes):
        text = value.decode(errors="backslashreplace")
    elif value is None or isinstance(value, list | dict | bool):
        text = json.dumps(value, ensure_ascii=False, default=str)
    else:
        text = str(value)
    return text.replace("\0", "\\x00").encode(errors="backslashreplace").decode()
