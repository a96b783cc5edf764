"""The text of a TMX or XLIFF segment: formatting codes go, and placeholders stay visible."""

import re
from collections.abc import Iterator, Mapping
from xml.etree.ElementTree import Element

from labse_jax.formats.spacing import unwrapped

# Codes that open or close a span. What they hold is the original document's formatting.
_PAIRED_CODES = {"bpt", "ept", "it", "bx", "ex", "sc", "ec"}
# Codes that stand alone: a variable, a line break, a picture.
_STANDALONE_CODES = {"ph", "x", "ut"}
_BREAK_TYPE = re.compile(r"(x-|xlf:)?(lb|br|break|cb|pb|tab|html-br)", re.IGNORECASE)
_BREAK_CODE = re.compile(r"\s*(<(\w+:)?(br|tab|line-break)\b|\{?\\(line|par|tab|n)\b|\n|\Z)", re.I)
_MARKUP = re.compile(r"\s*(<|\{?\\)")
# Some tools wrap a variable in a tag of their own, as in <mq:rxt val="{0}"/>.
_WRAPPED_VARIABLE = re.compile(r'[">](\$?\{+[\w. ]+\}+|%(?:\d+\$)?[a-z@]|%\d)["<]')
# XML cannot hold this character, so it can stand for a break.
_BREAK = "\0"


def segment_text(segment: Element | None, original_data: Mapping[str, str] | None = None) -> str:
    """Returns what a reader of the segment would see.

    Args:
        segment: A `<seg>`, `<source>`, `<target>` or `<mrk>`. None gives the empty text.
        original_data: In XLIFF 2, the native codes that `dataRef` attributes refer to.
    """
    if segment is None:
        return ""
    lines = "".join(_pieces(segment, original_data or {})).split(_BREAK)
    return unwrapped(lines) if len(lines) > 1 else lines[0]


def _pieces(element: Element, original_data: Mapping[str, str]) -> Iterator[str]:
    yield element.text or ""
    for child in element:
        if child.tag in _STANDALONE_CODES:
            yield _standalone(child, original_data)
        elif child.tag == "cp":
            yield _code_point(child)
        elif child.tag in _PAIRED_CODES:
            yield _BREAK if _has_break_type(child) else ""
        # Trados keeps the text that a tracked change has deleted.
        elif child.get("mtype") != "x-sdl-deleted":
            yield from _pieces(child, original_data)
        yield child.tail or ""


def _has_break_type(code: Element) -> bool:
    return any(_BREAK_TYPE.fullmatch(code.get(key, "")) for key in ("type", "ctype", "subType"))


def _standalone(code: Element, original_data: Mapping[str, str]) -> str:
    """A variable as the file spells it, or as `{id}` if it does not."""
    spellings = (
        code.get("equiv-text"),
        code.get("equiv"),
        code.text,
        original_data.get(code.get("dataRef", "")),
        code.get("disp"),
    )
    native = next(filter(None, spellings), None)
    if _has_break_type(code) or (native and _BREAK_CODE.match(native)):
        return _BREAK
    if native is None:
        is_formatting = code.tag == "ut" or code.get("type") == "fmt"
        return "" if is_formatting else f"{{{code.get('id', code.get('x', ''))}}}"
    if not _MARKUP.match(native):
        return native
    wrapped = _WRAPPED_VARIABLE.search(native)
    return wrapped[1] if wrapped else ""


def _code_point(element: Element) -> str:
    """XLIFF 2 writes so the characters that XML forbids. The controls among them part words."""
    try:
        character = chr(int(element.get("hex", ""), 16))
    except (ValueError, OverflowError):
        return _BREAK
    return character if character.isprintable() else _BREAK
