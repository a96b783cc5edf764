"""Reads the inputs of `corpus split` as one numbered stream, which can be read again."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from labse_jax.errors import UserError
from labse_jax.formats.pair_output import is_turned
from labse_jax.formats.reading import Reading, place_of
from labse_jax.formats.source_rows import OtherColumns, Row, read_rows
from labse_jax.formats.sources import Source
from labse_jax.languages import UNKNOWN, tag_of


class CorpusRow(NamedTuple):
    """One row of the inputs.

    Attributes:
        number: Its position among all rows.
        direction: The number of its language pair.
        texts: Its sides, in the order of that language pair's first input.
        others: Its further cells.
        document: Its cell in the column of `--document`, or "".
    """

    number: int
    direction: int
    texts: tuple[str, ...]
    others: list[str]
    document: str


def direction_key(file: Source) -> str:
    """Names an input's two languages with their regions, in the same way for either order."""
    return " ".join(sorted(tag if tag == UNKNOWN else tag_of(tag) for tag in file.tags))


class Corpus:
    """All inputs, grouped by language pair. `en-de` and `de-en` are one.

    Attributes:
        directions: The first input of each language pair, which gives its codes and their order.
        columns: The further columns of each, once the rows have been read.
    """

    def __init__(self, files: Sequence[Source], document: str | None, reading: Reading) -> None:
        self._files, self._document, self._reading = files, document, reading
        firsts: dict[str, Source] = {}
        for file in files:
            firsts.setdefault(direction_key(file), file)
        self.directions = list(firsts.values())
        self._numbers = {languages: number for number, languages in enumerate(firsts)}
        self.columns = [OtherColumns() for _ in firsts]

    def __iter__(self) -> Iterator[CorpusRow]:
        """Reads every row that is not blank. Only the first pass reports and counts faults."""
        reading, self._reading = self._reading, self._reading.again()
        number = 0
        for file in self._files:
            direction = self._numbers[direction_key(file)]
            step = -1 if is_turned(file.tags, self.directions[direction].tags) else 1
            for row in read_rows(file, reading):
                if any(row.texts):
                    texts = row.texts[::step]
                    others = self.columns[direction].placed(row)
                    yield CorpusRow(number, direction, texts, others, self._document_of(row, file))
                    number += 1

    def _document_of(self, row: Row, file: Source) -> str:
        """Finds a row's cell for `--document`: by the header in any case, or by its number."""
        if not self._document:
            return ""
        names = [name.strip().casefold() for name in row.names]
        if self._document.casefold() in names:
            at = names.index(self._document.casefold())
            return row.others[at].strip() if at < len(row.others) else ""
        if self._document.isdecimal():
            column = int(self._document) - 1
            text_columns = [x for x in file.columns or (0, 1) if isinstance(x, int)]
            at = column - sum(text_column < column for text_column in text_columns)
            if column not in text_columns and 0 <= at < len(row.others):
                return row.others[at].strip()
        found = f"; it has {', '.join(row.names)}" if any(row.names) else ""
        raise UserError(
            f"{place_of(row.files[0], row.line)}: no column {self._document} beside the texts, "
            f"for --document{found}"
        )
