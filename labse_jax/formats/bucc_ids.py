"""BUCC's files: sentences behind ids, and a gold file that pairs the ids."""

import re
from collections.abc import Iterator

from labse_jax.errors import require
from labse_jax.formats.lines import read_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import Cells
from labse_jax.languages import UNKNOWN, language_or_none

_ID = re.compile(r"([a-z]{2,3}-\d{9})\t")


def split_id(line: str) -> list[str]:
    """The text, and then its id if it has one."""
    found = _ID.match(line)
    return [line[found.end() :], found[1]] if found else [line]


def has_ids(path: str, reading: Reading) -> bool:
    return bool(_ID.match(next(read_lines(path, reading.again()), "")))


def two_columns(path: str) -> Iterator[tuple[int, str, str]]:
    for number, line in enumerate(read_lines(path), 1):
        if line.strip():
            key, tab, value = line.partition("\t")
            require(tab, f"{path}, line {number}: expected an id, a tab and the rest")
            yield number, key.strip(), value.strip()


def sides_of(path: str) -> dict[str, str]:
    """The two files beside `de-en.SPLIT.gold`, by language code. Nothing for any other name."""
    found = re.search(r"([a-z]{2,3})-([a-z]{2,3})\.\w+\.gold$", path)
    return {code: path.removesuffix("gold") + code for code in found.groups()} if found else {}


def read_gold(path: str, languages: tuple[str, ...]) -> Iterator[Cells]:
    """The two texts, and then their two ids."""
    sides, gold = sides_of(path), list(two_columns(path))
    held = tuple(language_or_none(code) for code in sides)
    require(
        languages in (held, held[::-1], (UNKNOWN, UNKNOWN)),
        f"{path} holds pairs of {' and '.join(sides)}",
    )
    wanted = {key for _, *keys in gold for key in keys}
    texts = {
        key: text for side in sides.values() for _, key, text in two_columns(side) if key in wanted
    }
    for number, *keys in gold:
        for key in keys:
            require(key in texts, f"{path}, line {number}: no sentence has the id {key!r}")
        ordered = keys[::-1] if languages == held[::-1] else keys
        yield Cells(number, [*(texts[key] for key in ordered), *ordered])
