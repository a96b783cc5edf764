"""Reads the BUCC task's files: lines of an id and a sentence, and a gold file of pairs of ids."""

import re
from collections.abc import Iterator

from labse_jax.errors import require
from labse_jax.formats.lines import read_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import Cells
from labse_jax.languages import UNKNOWN, language_or_none

# As in `de-000000001`, with the tab after it.
_ID = re.compile(r"([a-z]{2,3}-\d{9})\t")
_GOLD_NAME = re.compile(r"([a-z]{2,3})-([a-z]{2,3})\.\w+\.gold$")


def split_id(line: str) -> list[str]:
    """Returns a line's text, followed by its id if it begins with one."""
    match = _ID.match(line)
    return [line[match.end() :], match[1]] if match else [line]


def has_ids(path: str, reading: Reading) -> bool:
    """Tells whether a file's first line begins with a BUCC id."""
    first_line = next(read_lines(path, reading.again()), "")
    return bool(_ID.match(first_line))


def read_id_lines(path: str) -> Iterator[tuple[int, str, str]]:
    """Yields each non-blank line's number, its id, and what follows the tab after that."""
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            sentence_id, tab, rest = line.partition("\t")
            require(tab, f"{path}, line {number}: expected an id, a tab and the rest")
            yield number, sentence_id.strip(), rest.strip()


def sides_of(path: str) -> dict[str, str]:
    """Names the two files of sentences beside `de-en.SPLIT.gold` by code. Other paths have none."""
    match = _GOLD_NAME.search(path)
    if not match:
        return {}
    return {code: path.removesuffix("gold") + code for code in match.groups()}


def read_gold(path: str, languages: tuple[str, ...]) -> Iterator[Cells]:
    """Yields each gold pair's two texts, and then their two ids, in the order of `languages`."""
    sides = sides_of(path)
    gold = list(read_id_lines(path))
    file_languages = tuple(language_or_none(code) for code in sides)
    is_reversed = languages == file_languages[::-1]
    require(
        is_reversed or languages in (file_languages, (UNKNOWN, UNKNOWN)),
        f"{path} holds pairs of {' and '.join(sides)}",
    )
    gold_ids = {sentence_id for _, *ids in gold for sentence_id in ids}
    texts = {}
    for side in sides.values():
        for _, sentence_id, text in read_id_lines(side):
            if sentence_id in gold_ids:
                texts[sentence_id] = text
    for number, *ids in gold:
        for sentence_id in ids:
            require(
                sentence_id in texts,
                f"{path}, line {number}: no sentence has the id {sentence_id!r}",
            )
        if is_reversed:
            ids.reverse()
        yield Cells(number, [texts[ids[0]], texts[ids[1]], *ids])
