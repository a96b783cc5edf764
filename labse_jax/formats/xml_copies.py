"""Copies units of TMX and XLIFF as they were written, with all that stands around them.

A tree would lose the spelling of tags, entities and comments, so this works on XML's tokens. The
reader has been through each file before, so it is known to be well-formed.
"""

import itertools
import re
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO, Literal, NamedTuple
from xml.parsers import expat

from labse_jax.formats.files import open_decompressed
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import Decided, Decision
from labse_jax.formats.xml_units import BLOCK_BYTES, local_name

_TAG = re.compile(r"""<(/?)([^\s/>!?]+)(?:[^>"']|"[^"]*"|'[^']*')*?(/?)>""")
_TERMINATORS = {"<![CDATA[": "]]>", "<!--": "-->", "<?": "?>"}
_DECLARED_ENCODING = re.compile(r"""(\A<\?xml\s[^>]*encoding\s*=\s*["'])(?!utf-8)[^"']*""", re.I)


class Token(NamedTuple):
    """A tag, or a run of anything else. A tag's `name` is without its namespace prefix."""

    text: str
    kind: Literal["start", "end", "empty", "other"] = "other"
    name: str = ""


def _pieces(path: str) -> Iterator[str]:
    """With no other handler, expat gives its default handler the file's own text, decoded."""
    pieces: list[str] = []
    parser = expat.ParserCreate()
    parser.DefaultHandler = pieces.append
    with open_decompressed(path) as file:
        for block in itertools.chain(iter(lambda: file.read(BLOCK_BYTES), b""), [b""]):
            parser.Parse(block, not block)
            yield from pieces
            pieces.clear()


def _tokens(path: str) -> Iterator[Token]:
    """A piece never holds more than one token, but a long token may come in several."""
    pieces = _pieces(path)
    for text in pieces:
        if not text.startswith("<"):
            yield Token(text)
        elif text[1] in "!?":
            end = next((end for start, end in _TERMINATORS.items() if text.startswith(start)), "")
            while not text.endswith(end):
                text += next(pieces)
            yield Token(_DECLARED_ENCODING.sub(r"\1UTF-8", text))
        else:
            while not (tag := _TAG.fullmatch(text)):
                text += next(pieces)
            if tag[1]:
                yield Token(text, "end", local_name(tag[2]))
            else:
                yield Token(text, "empty" if tag[3] else "start", local_name(tag[2]))


def whole_element(first: Token, rest: Iterator[Token]) -> list[Token]:
    """Takes from `rest` the remainder of the element that begins with `first`."""
    element, depth = [first], 1 if first.kind == "start" else 0
    while depth:
        element.append(token := next(rest))
        depth += {"start": 1, "end": -1}.get(token.kind, 0)
    return element


def children(element: Sequence[Token]) -> Iterator[list[Token]]:
    """Each child element's tokens, and each token between those on its own."""
    inner = iter(element[1:-1])
    return (whole_element(token, inner) for token in inner)


def prefix_of(tag: Token) -> str:
    """The namespace prefix with its colon, which an element that is added beside it needs too."""
    return tag.text[1:].partition(tag.name)[0] if ":" in tag.text.split()[0] else ""


# From a unit and the decisions about its rows: what is written in its place, perhaps nothing.
EditUnit = Callable[[list[Token], list[Decision]], list[Token]]


@dataclass(frozen=True)
class UnitCopier:
    """Copies files of one XML format into one, in UTF-8, passing each unit through `edit`.

    Attributes:
        container: The element in which the content of further files is added to the first's.
        unit_names: The elements that the reader numbers as units.
        edit: Is given no decisions for a unit that held no pair.
    """

    container: str
    unit_names: Container[str]
    edit: EditUnit

    def __call__(self, decided: Decided, files: Sequence[IO[bytes]], reading: Reading) -> None:
        ending: list[Token] = []
        for number, ((path,), decisions) in enumerate(decided):
            tokens = _tokens(path)
            beginning = self._up_to_content(tokens)
            if number == 0:
                _write(beginning, files[0])
            end_tag = self._copy_content(tokens, decisions, files[0])
            if number == 0:
                ending = [*end_tag, *tokens]
        _write(ending, files[0])

    def _up_to_content(self, tokens: Iterator[Token]) -> list[Token]:
        beginning = []
        for token in tokens:
            beginning.append(token)
            if token.kind == "start" and token.name == self.container:
                break
        return beginning

    def _copy_content(
        self, tokens: Iterator[Token], decisions: Iterable[Decision], file: IO[bytes]
    ) -> list[Token]:
        """Returns the container's end tag, which is not written, with the space before it."""
        by_unit = itertools.groupby(decisions, lambda decision: decision.unit)
        next_unit, next_decisions = next(by_unit, (None, iter(())))
        numbers = itertools.count()
        indent: list[Token] = []
        for token in tokens:
            if token.kind == "end" and token.name == self.container:
                return [*indent, token]
            if token.text.isspace():
                indent.append(token)
                continue
            written = [token]
            if token.name in self.unit_names:
                own: list[Decision] = []
                if next(numbers) == next_unit:
                    own = list(next_decisions)
                    next_unit, next_decisions = next(by_unit, (None, iter(())))
                written = self.edit(whole_element(token, tokens), own)
            if written:
                _write(indent + written, file)
            indent = []
        return indent


def _write(tokens: Iterable[Token], file: IO[bytes]) -> None:
    file.write("".join(token.text for token in tokens).encode())
