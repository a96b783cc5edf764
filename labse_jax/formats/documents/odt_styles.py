"""Resolves the styles and the conditions of an OpenDocument text."""

import re
from collections import defaultdict
from collections.abc import Sequence

from labse_jax.formats.documents.office import Properties, Role, Style, inherited, role_property
from labse_jax.formats.documents.runs import PLAIN, Formatting, Position
from labse_jax.formats.documents.symbol_fonts import symbol_font
from labse_jax.formats.documents.xml_trees import Element, attribute, child

_TEXT_POSITION = re.compile(r"\s*(super|sub|[-+]?\d+(?:\.\d+)?)%?(?:\s+(\d+)[.\d]*%)?")
# Text that keeps its size and moves by less of the line's height is only nudged into line.
# LibreOffice's own superscript is raised by 33%.
_MIN_SHIFT_PERCENT = 20
_COMPARISON = re.compile(r'(\w+|"[^"]*")\s*(==|!=|\beq\b|\bneq\b)\s*(\w+|"[^"]*")', re.IGNORECASE)


class Styles:
    """The styles of styles.xml and content.xml, and the variables that conditions may use."""

    def __init__(self, roots: Sequence[Element]) -> None:
        self._variables = {
            attribute(field, "name").lower(): attribute(field, "string-value")
            or attribute(field, "value")
            for root in roots
            for field in root.iter("{*}user-field-decl")
        }
        self._fonts = {
            attribute(face, "name"): attribute(face, "font-family")
            for root in roots
            for face in root.iterfind("*/{*}font-face")
        }
        self._styles: dict[str, dict[str, Style]] = defaultdict(dict)
        self._resolved: dict[tuple[str, str], Properties] = {}
        self.default = PLAIN
        for root in roots:
            for style in root.iterfind("*/{*}default-style"):
                if attribute(style, "family") == "paragraph":
                    self.default = PLAIN._replace(**self._text_properties(style))
            for style in root.iterfind("*/{*}style"):
                name = attribute(style, "name")
                properties = self._text_properties(style) | role_property(name.replace("_20_", " "))
                family = self._styles[attribute(style, "family") or "paragraph"]
                family[name] = Style(attribute(style, "parent-style-name"), properties)

    def apply(self, element: Element, family: str, outer: Formatting) -> tuple[Formatting, Role]:
        """Returns the formatting within a paragraph or a span, and the role of its style."""
        key = (family, attribute(element, "style-name"))
        if key not in self._resolved:
            self._resolved[key] = inherited(self._styles[family], key[1])
        properties = dict(self._resolved[key])
        role = properties.pop("role", Role.BODY)
        return outer._replace(**properties) if properties else outer, role

    def is_hidden(self, element: Element) -> bool:
        """Whether a section's or a field's condition hides it, as stored or else as evaluated."""
        if stored := attribute(element, "is-hidden"):
            return stored == "true"
        return self._holds(attribute(element, "condition"))

    def _holds(self, condition: str) -> bool:
        """Evaluates a constant, a variable, or a test of equality. Anything else is false."""
        formula = re.sub(r"\A\w+:", "", condition).strip()
        if comparison := _COMPARISON.fullmatch(formula):
            left, right = self._value(comparison[1]), self._value(comparison[3])
            if left is None or right is None:
                return False
            return left == right if comparison[2].lower() in ("==", "eq") else left != right
        return self._value(formula) not in (None, "", "0")

    def _value(self, term: str) -> str | None:
        if term.isdigit() or re.fullmatch('"[^"]*"', term):
            return term.strip('"')
        name = term.lower().removesuffix("()")
        return {"true": "1", "false": "0"}.get(name, self._variables.get(name))

    def _text_properties(self, style: Element) -> Properties:
        """Returns the fields of `Formatting` that a style sets."""
        settings = child(style, "text-properties")
        properties: Properties = {}
        if display := attribute(settings, "display"):
            # Unlike a section's, a style's condition says when the text is shown.
            is_off = display == "condition" and not self._holds(attribute(settings, "condition"))
            properties["is_hidden"] = display == "none" or is_off
        if line := attribute(settings, "text-line-through-style"):
            properties["is_struck"] = line != "none"
        if position := _TEXT_POSITION.match(attribute(settings, "text-position")):
            properties["position"] = _position(position[1], position[2] or "100")
        font = attribute(settings, "font-name")
        if family := self._fonts.get(font) or font or attribute(settings, "font-family"):
            properties["font"] = symbol_font(family)
        return properties


def _position(shift: str, size_percent: str) -> Position:
    if shift in ("super", "sub"):
        return Position.RAISED if shift == "super" else Position.LOWERED
    percent = float(shift)
    if not percent or (abs(percent) < _MIN_SHIFT_PERCENT and size_percent == "100"):
        return Position.BASELINE
    return Position.RAISED if percent > 0 else Position.LOWERED
