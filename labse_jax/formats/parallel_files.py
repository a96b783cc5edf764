"""Two files whose rows translate each other, and the languages in their names."""

import itertools
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from labse_jax.errors import UserError, require
from labse_jax.formats import bucc_ids, json_files
from labse_jax.formats.files import extension
from labse_jax.formats.lines import read_parallel_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.registry import format_of, holds_lines
from labse_jax.formats.rows import Cells, Wanted
from labse_jax.languages import language_of_word, language_or_none


def languages_in_names(first: str, second: str, expected: Sequence[str] = ()) -> tuple[str, ...]:
    """The language tags by which two file names differ, as in `a.en` and `a.de`, or nothing.

    Many a short word, such as `src`, is some rare language's code. So a tag counts only if its
    language is one of the `expected` ones or has a code of two letters.
    """

    def is_language(tag: str) -> bool:
        language = language_or_none(tag) or ""
        return language in expected or len(language.partition("_")[0]) == 2

    extensions = [extension(path)[1:] for path in (first, second)]
    for words in (extensions, _differing_words(first, second)):
        tags = tuple(x if language_or_none(x) else language_of_word(x) or "" for x in words)
        if all(words) and words[0] != words[1] and all(map(is_language, tags)):
            return tags
    return ()


def _differing_words(first: str, second: str) -> list[str]:
    """What is left of each name without the words that both begin with, and end with."""
    left, right = (re.split(r"[-_./\\]", path) for path in (first, second))
    for end in (0, -1):
        while len(left) > 1 and len(right) > 1 and left[end] == right[end]:
            left.pop(end)
            right.pop(end)
    return ["-".join(left), "-".join(right)]


def read_parallel(first: str, second: str, wanted: Wanted, reading: Reading) -> Iterator[Cells]:
    """Pairs lines or table rows by their position, and the messages of locale files by key."""
    if holds_lines(first) and holds_lines(second):
        rows = _lines(first, second, reading)
    elif all(json_files.is_one_document(path, reading) for path in (first, second)):
        rows = json_files.read_locales(first, second, reading)
    else:
        rows = _table_rows(first, second, wanted, reading)
    languages = languages_in_names(first, second)
    return (Cells(row.line, row.cells, row.names, languages) for row in rows)


def _lines(first: str, second: str, reading: Reading) -> Iterator[Cells]:
    for number, left, right in read_parallel_lines(first, second, reading):
        if left is not None and right is not None:
            yield Cells(number, [bucc_ids.split_id(left)[0], bucc_ids.split_id(right)[0]])


def _table_rows(first: str, second: str, wanted: Wanted, reading: Reading) -> Iterator[Cells]:
    # A skipped row would shift all that follow it.
    strict = replace(reading, skip_bad_rows=False, hint="")
    columns = []
    for path, language in zip((first, second), wanted.languages, strict=True):
        entry = format_of(path)
        require(not entry.is_memory, f"{path}: holds both sides of its pairs; name it alone")
        assert entry.read_rows
        columns.append(entry.read_rows(path, Wanted((language,)), strict))
    for left, right in itertools.zip_longest(*columns):
        if left and right:
            yield Cells(left.line, [left.cells[0], right.cells[0]])
        elif (spare := left or right).cells[0].strip():
            longer, shorter = (first, second) if left else (second, first)
            raise UserError(f"{longer}, line {spare.line}: {shorter} has no row to pair it with")
