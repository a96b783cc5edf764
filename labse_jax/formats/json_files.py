"""JSON Lines, and whole JSON documents: arrays of records, and keyed locale files."""

import contextlib
import itertools
import json
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator
from typing import IO, Any

from labse_jax.errors import UserError, require
from labse_jax.formats.decoding import decode, known_encoding, open_text
from labse_jax.formats.files import extension, read_whole
from labse_jax.formats.line_copies import copy_kept_lines
from labse_jax.formats.lines import MAX_LINE_LENGTH, numbered_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.records import cells_of_record
from labse_jax.formats.rows import Cells, OutputColumns, PairWriter, RowCopier, ScoredPair, Wanted
from labse_jax.languages import language_or_none

MAX_DOCUMENT_MIB = 256
MAX_DEPTH = 100
# An object on one line with more keys than this is a minified locale file, not one record.
_MAX_RECORD_KEYS = 10
# A message with notes for translators, as browser extensions and FormatJS keep them.
_MESSAGE_FIELDS = ("message", "defaultMessage", "string")
_NOTE_FIELDS = {"description", "placeholders", "context", "comment", "developer_comment", "id"}

Key = tuple[str, ...]


def read_json_lines(path: str, wanted: Wanted, reading: Reading) -> Iterator[Cells]:
    """A blank line gives empty texts."""
    for number, line in numbered_lines(path, reading):
        if line is None or not line.strip():
            yield Cells(number, [""] * len(wanted.languages))
            continue
        try:
            yield cells_of_record(number, json.loads(line), wanted)
        except (ValueError, RecursionError) as error:
            cause = f"not JSON ({error.msg})" if isinstance(error, json.JSONDecodeError) else error
            reading.bad_row(path, number, str(cause), line)


def is_one_document(path: str, reading: Reading, wanted: Wanted | None = None) -> bool:
    """Whether a `.json` file is one JSON value, as opposed to JSON Lines under that extension.

    A file of one line could be either. It is a record if it is small and has the `wanted` texts.
    """
    if extension(path) not in (".json", ".arb"):
        return False
    with open_text(path, reading) as file:
        lines = iter(lambda: file.readline(MAX_LINE_LENGTH).lstrip("\ufeff"), "")
        first = list(itertools.islice(filter(str.strip, lines), 2))
    try:
        value = json.loads(first[0]) if first else None
    except (ValueError, RecursionError):
        return True
    if len(first) != 1:
        return False
    if wanted and not (isinstance(value, dict) and len(value) > _MAX_RECORD_KEYS):
        with contextlib.suppress(ValueError):
            cells_of_record(1, value, wanted)
            return False
    return True


def _load(path: str, reading: Reading) -> Any:
    content = read_whole(path, MAX_DOCUMENT_MIB)
    try:
        return json.loads(decode(path, content, known_encoding(path, content, reading) or "utf-8"))
    except json.JSONDecodeError as error:
        raise UserError(f"{path}, line {error.lineno}: not JSON ({error.msg})") from None
    except RecursionError:
        raise UserError(f"{path}: nested deeper than the limit of {MAX_DEPTH}") from None


def _messages(path: str, value: Any, key: Key = ()) -> Iterator[tuple[Key, str]]:
    """Every string of a locale file, with the path of keys that leads to it."""
    require(len(key) <= MAX_DEPTH, f"{path}: nested deeper than the limit of {MAX_DEPTH}")
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _messages(path, item, (*key, str(index)))
    elif isinstance(value, dict):
        for name, item in value.items():
            # ARB and MediaWiki keep metadata under such keys.
            if not name.startswith("@"):
                yield from _messages(path, _without_notes(item), (*key, name))


def _without_notes(item: Any) -> Any:
    if isinstance(item, dict):
        for field in _MESSAGE_FIELDS:
            if isinstance(item.get(field), str) and item.keys() - {field} <= _NOTE_FIELDS:
                return item[field]
    return item


def _locale(path: str, reading: Reading) -> dict[Key, str]:
    document = _load(path, reading)
    # Rails and vue-i18n put all messages under the locale's code.
    if isinstance(document, dict) and len(document) == 1:
        ((name, inner),) = document.items()
        if isinstance(inner, dict) and len((language_or_none(name) or "").split("_")[0]) == 2:
            document = inner
    return dict(_messages(path, document))


def _rows(path: str, records: Iterable[Any], wanted: Wanted, reading: Reading) -> Iterator[Cells]:
    """A document's rows are numbered in their order, since JSON's parser tells no lines."""
    for number, record in enumerate(records, 1):
        try:
            yield cells_of_record(number, record, wanted)
        except ValueError as error:
            reading.bad_row(path, number, str(error), ascii(record))


def read_json(path: str, wanted: Wanted, reading: Reading) -> Iterator[Cells]:
    """Reads JSON Lines, an array of records, an object of records by key, or one locale."""
    if not is_one_document(path, reading, wanted):
        return read_json_lines(path, wanted, reading)
    document = _load(path, reading)
    if isinstance(document, list):
        return _rows(path, document, wanted, reading)
    if len(wanted.languages) == 1 and not wanted.columns:
        messages = _locale(path, reading).items()
        return _rows(path, ({"text": x, "key": ".".join(k)} for k, x in messages), wanted, reading)
    require(
        isinstance(document, dict) and all(isinstance(x, dict) for x in document.values()),
        f"{path}: holds the messages of one language; pair it with another, as en.json,de.json",
    )
    return _rows(
        path, ({**record, "key": key} for key, record in document.items()), wanted, reading
    )


def read_locales(first: str, second: str, reading: Reading) -> Iterator[Cells]:
    """Pairs the messages of two locale files by key, in the order of the first file."""
    sources, targets = _locale(first, reading), _locale(second, reading)
    shared = [key for key in sources if key in targets]
    require(shared, f"{first} and {second} have no key in common")
    for path, messages in ((first, sources), (second, targets)):
        reading.leave_out(path, +Counter({"keys of one file only": len(messages) - len(shared)}))
    records = ({"source": sources[x], "target": targets[x], "key": ".".join(x)} for x in shared)
    return _rows(second, records, Wanted(("und", "und")), reading)


def _write(file: IO[bytes], pairs: Iterable[ScoredPair], columns: OutputColumns) -> None:
    names = columns.names
    for pair in pairs:
        record = dict(zip(names, columns.values(pair), strict=True))
        file.write(json.dumps(record, ensure_ascii=False).encode() + b"\n")


def _layout(path: str, wanted: Wanted, reading: Reading) -> Hashable:
    """The keys of the first record. A whole document has no lines to copy."""
    if is_one_document(path, reading, wanted):
        return None
    for _, line in numbered_lines(path, reading):
        with contextlib.suppress(ValueError, RecursionError):
            record = json.loads(line or "")
            return frozenset(record) if isinstance(record, dict) else type(record).__name__
    return frozenset()


WRITER = PairWriter(_write)
COPIER = RowCopier(_layout, copy_kept_lines)
