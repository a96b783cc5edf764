"""Streams the units of TMX and XLIFF, each as a small element tree."""

from collections.abc import Container, Iterator
from typing import Any, NamedTuple, NoReturn
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from labse_jax.errors import UserError
from labse_jax.formats.files import open_decompressed
from labse_jax.formats.lines import MAX_LINE_LENGTH

MAX_DEPTH = 100
BLOCK_BYTES = 1 << 20


class XmlUnit(NamedTuple):
    """Tags are without their namespace prefixes. `ancestors` are attributes, from the root down."""

    line: int
    element: Element
    ancestors: list[dict[str, str]]


def local_name(name: str) -> str:
    return name.rpartition(":")[2]


def read_units(path: str, root: str, names: Container[str]) -> Iterator[XmlUnit]:
    """Yields the outermost elements that have one of the `names`, in memory for one at a time."""
    parser, fed = _UnitParser(path, root, names), 0
    with open_decompressed(path) as file:
        while block := file.read(BLOCK_BYTES):
            yield from parser.feed(block)
            fed += len(block)
            if fed - parser.pending_since > MAX_LINE_LENGTH:
                parser.refuse("a unit or tag is longer than the limit of 16 MiB")
    yield from parser.feed(b"")


class _UnitParser:
    """Expat reads no DTD unless it is told to, and here refuses entities, so nothing can expand."""

    def __init__(self, path: str, root: str, names: Container[str]) -> None:
        self._path, self._root, self._names = path, root, names
        self._open: list[dict[str, str]] = []
        self._finished: list[XmlUnit] = []
        self._builder: TreeBuilder | None = None
        self._unit_line = self._unit_offset = self._unit_depth = 0
        self._expat = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = parser.SkippedEntityHandler = self._entity

    @property
    def pending_since(self) -> int:
        """The offset of the first byte that is still held in memory."""
        return self._unit_offset if self._builder else self._expat.CurrentByteIndex

    def feed(self, block: bytes) -> list[XmlUnit]:
        """Returns the units that this block completes. An empty block ends the file."""
        try:
            self._expat.Parse(block, not block)
        except expat.ExpatError as error:
            self.refuse(f"not well-formed XML ({expat.ErrorString(error.code)})")
        except UserError:
            raise
        except (ValueError, LookupError):
            self.refuse("its encoding is not supported; save it as UTF-8 or UTF-16")
        finished, self._finished = self._finished, []
        return finished

    def refuse(self, cause: str) -> NoReturn:
        raise UserError(f"{self._path}, line {self._expat.CurrentLineNumber}: {cause}") from None

    def _entity(self, name: str, *_: Any) -> None:
        self.refuse(f"the entity {name!r} is not allowed; only XML's own five are")

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        name = local_name(name)
        if not self._open and name != self._root:
            self.refuse(f"not {self._root.upper()}: its root is <{name}>")
        if len(self._open) == MAX_DEPTH:
            self.refuse(f"nested deeper than the limit of {MAX_DEPTH}")
        if not self._builder and name in self._names:
            self._builder, self._unit_depth = TreeBuilder(), len(self._open)
            self._unit_line = self._expat.CurrentLineNumber
            self._unit_offset = self._expat.CurrentByteIndex
        if self._builder:
            self._builder.start(name, attributes)
        self._open.append(attributes)

    def _text(self, text: str) -> None:
        if self._builder:
            self._builder.data(text)

    def _end(self, name: str) -> None:
        self._open.pop()
        if self._builder:
            element = self._builder.end(local_name(name))
            if len(self._open) == self._unit_depth:
                self._finished.append(XmlUnit(self._unit_line, element, list(self._open)))
                self._builder = None
