"""How each element of a page is shown, from its tag, its attributes and the style sheets."""

import re
from collections.abc import Sequence

from selectolax.lexbor import LexborHTMLParser, LexborNode

from labse_jax.formats.documents import css
from labse_jax.formats.documents.runs import Formatting, Position
from labse_jax.formats.documents.symbol_fonts import symbol_font

# The style sheets that a page links to are not at hand, so the conventions of Bootstrap,
# Tailwind, WordPress, Sphinx and MediaWiki stand in for them.
_HIDDEN = (
    "[hidden]:not([hidden=until-found i]), dialog:not([open]), "
    ".sr-only, .visually-hidden, .screen-reader-text, .headerlink, .mw-editsection"
)
# What a click on a tab or an accordion reveals is still the page's text.
_PANELS = "[role=tabpanel], .tab-pane, .collapse, [class*=accordion]"
_TOGGLES = ("aria-controls", "data-target", "data-bs-target")
_BLOCK_DISPLAYS = ("block", "flex", "grid", "list-item", "table", "table-row", "table-cell")
_FORMATTING_BY_TAG: dict[str, css.Declarations] = {
    "sup": {"vertical-align": "super"},
    "sub": {"vertical-align": "sub"},
    "s": {"text-decoration": "line-through"},
    "strike": {"text-decoration": "line-through"},
    "del": {"text-decoration": "line-through"},
}
# E-book converters write a superscript as a shift, such as 33% or 0.4em. Icons are nudged less.
_SHIFT = re.compile(r"(-?\d*\.?\d+)(%|r?em)")
_MIN_SHIFT_EM = 0.25
# A page may hide nearly all of itself, in a wrapper, until its script has run.
_WRAPPER_SHARE = 0.9
_WRAPPERS = "body > *, body > * > *"


class PageStyles:
    """Looks elements up by their `mem_id`.

    Attributes:
        declarations: The CSS of each element that has any.
        hidden: The elements that are not displayed.
    """

    def __init__(
        self,
        page: LexborHTMLParser,
        body: LexborNode,
        linked_sheets: Sequence[css.StyleSheet] = (),
    ) -> None:
        own_sheets = [
            css.StyleSheet(style.text())
            for style in page.tags("style")
            if css.is_for_screens(style.attrs.sget("media")) and not _is_for_noscript(style)
        ]
        self.declarations = css.element_styles(page, [*linked_sheets, *own_sheets])
        for node in body.css("font[face]"):
            face = {"font-family": symbol_font(node.attrs.sget("face"))}
            self.declarations[node.mem_id] = face | self.declarations.get(node.mem_id, {})
        self.hidden = {node.mem_id for node in body.css(_HIDDEN)}
        for key, style in self.declarations.items():
            if style.get("display") == "none" and css.SHOWN_ON_SOME_SCREEN not in style:
                self.hidden.add(key)
        if self.hidden:
            self.hidden -= _revealed_by_a_click(body)
            # Wikipedia hides an equation's MathML, and shows a picture of it.
            self.hidden -= {node.mem_id for node in body.css(".mwe-math-mathml-a11y")}

    def show_wrappers(self, body: LexborNode) -> None:
        """Shows an element near the root that is hidden although it holds the whole page."""
        wrappers = [node for node in body.css(_WRAPPERS) if self._hides(node.mem_id)]
        if not wrappers:
            return
        size = _text_size(body)
        for node in wrappers:
            if (
                node.tag != "p"
                and node.css_first("p")
                and _text_size(node) >= _WRAPPER_SHARE * size
            ):
                self.hidden.discard(node.mem_id)
                self.declarations.pop(node.mem_id, None)

    def _hides(self, key: int) -> bool:
        return key in self.hidden or self.declarations.get(key, {}).get("visibility") == "hidden"


def is_block(style: css.Declarations, tag: str, by_default: bool) -> bool:
    display = style.get("display")
    if display == "inline" and tag == "div":
        return False
    return by_default or display in _BLOCK_DISPLAYS


def changes_formatting(tag: str) -> bool:
    return tag in _FORMATTING_BY_TAG


def formatting_within(tag: str, style: css.Declarations, outer: Formatting) -> Formatting:
    """Returns the formatting of the text in an element."""
    # The tag wins, because style sheets reset <sup> in order to raise it in some other way.
    style = style | _FORMATTING_BY_TAG.get(tag, {})
    is_hidden, is_struck, position, font = outer
    if "visibility" in style and style["visibility"] != "inherit":
        is_hidden = style["visibility"] in ("hidden", "collapse")
    if "vertical-align" in style and tag not in ("td", "th", "tr", "div", "p", "li"):
        position = _position(style["vertical-align"]) or position
    is_struck = is_struck or "line-through" in style.get("text-decoration", "")
    return Formatting(is_hidden, is_struck, position, style.get("font-family", font))


def _position(alignment: str) -> Position | None:
    if alignment in ("super", "sub"):
        return Position.RAISED if alignment == "super" else Position.LOWERED
    if shift := _SHIFT.fullmatch(alignment):
        em = float(shift[1]) / 100 if shift[2] == "%" else float(shift[1])
        if abs(em) >= _MIN_SHIFT_EM:
            return Position.RAISED if em > 0 else Position.LOWERED
    return None


def _text_size(node: LexborNode) -> int:
    code = sum(len(element.text(strip=True)) for element in node.css("script, style"))
    return len(node.text(strip=True)) - code


def _is_for_noscript(style: LexborNode) -> bool:
    return style.parent is not None and style.parent.tag == "noscript"


def _revealed_by_a_click(body: LexborNode) -> set[int]:
    panels = {node.mem_id for node in body.css(_PANELS)}
    toggles = body.css(", ".join(f"[{name}]" for name in _TOGGLES))
    targets = {node.attrs.sget(name).lstrip("#") for node in toggles for name in _TOGGLES}
    if targets:
        panels |= {node.mem_id for node in body.css("[id]") if node.id in targets}
    return panels
