"""What DOCX and ODT share: styles that inherit from each other, and paragraphs that have one."""

import enum
import itertools
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from labse_jax.formats.documents import labels
from labse_jax.formats.documents.flow import paragraph_texts
from labse_jax.formats.documents.preformatted import is_prose
from labse_jax.formats.documents.units import Unit

# Templates derive styles a few levels deep. The limit also ends a cycle.
_MAX_ANCESTORS = 20
# The longest note number, as in "xviii" or "[123]".
MAX_MARK_LENGTH = 6


class Role(enum.Enum):
    BODY = enum.auto()
    HEADING = enum.auto()
    PREFORMATTED = enum.auto()
    CONTENTS = enum.auto()
    FOOTNOTE_MARK = enum.auto()


# The whole names of built-in styles, which files store in English whatever the program's language.
_ROLES_BY_NAME = {
    Role.HEADING: re.compile(r"heading ?\d*|(sub)?title"),
    Role.PREFORMATTED: re.compile(
        r"(source ?)?code( ?(block|listing|sample))?|(html )?preformatted( text)?|verbatim|macro"
    ),
    Role.CONTENTS: re.compile(r"(toc|contents|index) ?\d+|table of figures"),
    Role.FOOTNOTE_MARK: re.compile(r"(foot|end)note ?(reference|anchor|symbol|characters)"),
}

Properties = dict[str, Any]


class Style(NamedTuple):
    parent: str
    properties: Properties


class Paragraph(NamedTuple):
    text: str
    role: Role = Role.BODY


def role_property(style_name: str) -> Properties:
    """Returns the `role` property of a built-in style, and no property for any other style."""
    for role, pattern in _ROLES_BY_NAME.items():
        if pattern.fullmatch(style_name.lower()):
            return {"role": role}
    return {}


def inherited(styles: Mapping[str, Style], name: str) -> Properties:
    """Returns a style's properties, and its ancestors' where it does not set them."""
    properties: Properties = {}
    for _ in range(_MAX_ANCESTORS):
        if not name:
            break
        # A built-in style may be used without being defined.
        style = styles.get(name) or Style("", role_property(name.replace("_20_", " ")))
        properties = style.properties | properties
        name = style.parent
    return properties


def units_of(paragraphs: Iterable[Paragraph], left_out: Counter[str]) -> Iterator[Unit]:
    """Leaves out code and tables of contents, and cuts the rest at line breaks."""
    filled = (paragraph for paragraph in paragraphs if paragraph.text.strip())
    for role, group in itertools.groupby(filled, lambda paragraph: paragraph.role):
        texts = [paragraph.text for paragraph in group]
        if role is Role.CONTENTS:
            left_out[labels.CONTENTS] += len(texts)
        elif role is Role.PREFORMATTED and not is_prose("\n".join(texts)):
            left_out[labels.CODE] += 1
        else:
            is_heading = role is Role.HEADING
            for text in texts:
                yield from (Unit(line, 0, is_heading) for line in paragraph_texts(text, is_heading))
