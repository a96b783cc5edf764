"""Lays a page's tree out as blocks of the text that a browser shows."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from lxml import etree
from selectolax.lexbor import LexborNode

from labse_jax.formats.documents import html_styles, labels
from labse_jax.formats.documents.flow import LINE_BREAK, paragraph_texts, surely_runs_on
from labse_jax.formats.documents.html_styles import PageStyles
from labse_jax.formats.documents.mathml import mathml_text
from labse_jax.formats.documents.preformatted import is_prose
from labse_jax.formats.documents.runs import PLAIN, Formatting, Position, Runs

_HEADINGS = frozenset("h1 h2 h3 h4 h5 h6".split())
# SVG's <text> is among them.
_BLOCKS = _HEADINGS | set(
    """address article aside blockquote button caption center dd details dialog div dl dt fieldset
    figcaption figure footer form header hgroup hr legend li main menu nav ol p pre search section
    summary table td text th tr ul""".split()
)
# The commonest elements that change nothing unless they are styled. They take a faster path.
_PLAIN_INLINE = frozenset("span em strong b i u small font tbody g path".split())
# These hold no text of the page. <rp> is a bracket for browsers that cannot show ruby.
_NOT_TEXT = ("script", "style", "template", "title", "desc", "metadata", "rp", "-comment")
_LEFT_OUT = {
    **dict.fromkeys(_NOT_TEXT, ""),
    **dict.fromkeys(("noscript", "noembed", "noframes", "iframe"), labels.HIDDEN),
    **dict.fromkeys(("audio", "video", "canvas"), labels.HIDDEN),
    **dict.fromkeys(("select", "datalist", "textarea"), labels.FORM_FIELDS),
    "rt": labels.RUBY,
}
_LEFT_OUT_BY_SELECTOR = {
    # KaTeX draws each equation a second time, beside its MathML.
    "": ".katex-html",
    labels.PAGE_NUMBERS: r"[role=doc-pagebreak], [epub\:type~=pagebreak], .pagenum",
    labels.FOOTNOTE_MARKS: (
        r"[role=doc-noteref], [role=doc-backlink], [epub\:type~=noteref], [epub\:type~=backlink], "
        ".footnote-ref, .footnote-reference, .footnote-backref, .footnote-back, "
        ".MsoFootnoteReference, .sdfootnotesym"
    ),
}
# A number, a letter or a sign, as in "12", "[a]", "*" or "[note 3]". Longer text is a word.
_is_mark = re.compile(
    r"[\s\[(]{0,3}(?:(?:[^\W\d]{1,5}\.? ?)?\d[\d\s,.–\[\]-]{0,20}|[a-z]|[ivx]{1,5}|[^\w\s]{1,3})"
    r"[\s\])]{0,3}"
).fullmatch
_names_note = re.compile(r"(?i)#[\w-]{0,9}?(?:fn|ftn|edn|note)").search
_is_page_number = re.compile(r"(?i)\W{0,2}(?:\w{1,6}\.? )?(?:\d+|[ivxlc]+)\W{0,2}").fullmatch
# Browsers ignore symbol fonts, so pages that Word saved leave whole sentences in them unnoticed.
_has_words = re.compile(r"[A-Za-z]{3}\W+[A-Za-z]{3}").search
_has_letter_or_digit = re.compile(r"[^\W_]").search
# By HTML's own elements, by syntax highlighting, or by DocBook's classes.
_MARKED_AS_CODE = "code, samp, kbd, span[class], .highlight > pre, .programlisting, .screen"
# The text of an equation or an emoji that is shown as a picture.
_TEXT_PICTURES = frozenset(("emoji", "wp-smiley", "math", "latex"))


class Block(NamedTuple):
    """A paragraph, with what tells content from navigation. Sizes are in characters."""

    text: str
    is_heading: bool
    link_size: int
    links: int


@dataclass(slots=True)
class Box:
    """An element that holds the blocks from `start` up to `end`."""

    node: LexborNode
    tag: str
    parent: "Box | None"
    start: int
    end: int = 0


@dataclass
class Layout:
    """A page's blocks in reading order, and its boxes in the order of their start tags."""

    blocks: list[Block] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)


class _Context(NamedTuple):
    """What text inherits from the elements around it."""

    formatting: Formatting = PLAIN
    is_heading: bool = False
    is_link: bool = False
    is_code: bool = False
    keeps_lines: bool = False


def lay_out(body: LexborNode, styles: PageStyles, left_out: Counter[str]) -> Layout:
    return _Walker(body, styles, left_out).walk()


class _Walker:
    def __init__(self, body: LexborNode, styles: PageStyles, left_out: Counter[str]) -> None:
        self._styles = styles
        self._left_out = left_out
        self._labels = _labels_by_element(body)
        self._headings = {node.mem_id for node in body.css("[role=heading]")}
        self._special = {*styles.hidden, *styles.declarations, *self._labels, *self._headings}
        self._box = Box(body, "body", None, 0)
        self._layout = Layout(boxes=[self._box])
        self._context = _Context()
        self._runs = Runs(left_out)
        self._link_size = self._links = 0
        self._has_code = self._has_prose = False

    def walk(self) -> Layout:
        """Visits the tree depth first, without recursion, since pages can be very deep."""
        root = self._box
        open_elements: list[tuple[LexborNode, _Context, Box]] = []
        node = root.node.first_child
        while node is not None or open_elements:
            if node is None:
                node, context, box = open_elements.pop()
                if self._box is not box:
                    self._close_box()
                self._context, self._box = context, box
            elif (tag := node.tag or "") == "-text":
                self._add_text(node.text_content or "")
            elif tag in _PLAIN_INLINE and node.mem_id not in self._special:
                open_elements.append((node, self._context, self._box))
                node = node.first_child
                continue
            elif not self._reads_whole(node, tag):
                open_elements.append((node, self._context, self._box))
                self._open(node, tag)
                node = node.first_child
                continue
            node = node.next
        self._end_block()
        root.end = len(self._layout.blocks)
        return self._layout

    def _add_text(self, text: str) -> None:
        formatting, _, is_link, is_code, keeps_lines = self._context
        if text.isspace():
            if not self._runs:
                return
        elif is_code:
            self._has_code = True
        elif not self._has_prose:
            self._has_prose = bool(_has_letter_or_digit(text))
        if is_link:
            self._link_size += len(" ".join(text.split()))
        if keeps_lines:
            text = text.replace("\n", LINE_BREAK)
        if formatting.font and _has_words(text):
            formatting = formatting._replace(font="")
        self._runs.add(text, formatting)

    def _reads_whole(self, node: LexborNode, tag: str) -> bool:
        """Handles an element whose children need no visit. Returns False for any other."""
        key = node.mem_id
        label = labels.HIDDEN if key in self._styles.hidden else self._labels.get(key)
        label = _LEFT_OUT.get(tag, label)
        if label is None and tag == "pre" and _is_code(node):
            label = labels.CODE
            self._end_block()
        if label is not None:
            if label and node.text(strip=True):
                self._left_out[label] += 1
        elif tag == "br":
            self._add_line_break(node)
        elif tag == "math":
            parser = etree.HTMLParser(remove_comments=True, remove_pis=True)
            self._add_text(mathml_text(etree.HTML(node.html, parser).find(".//math")))
        elif tag == "img":
            if not _TEXT_PICTURES.isdisjoint(node.attrs.sget("class").split()):
                self._add_text(node.attrs.sget("alt"))
        elif tag in ("a", "sup") and self._is_footnote_mark(node, tag):
            self._left_out[labels.FOOTNOTE_MARKS] += 1
        else:
            return False
        return True

    def _open(self, node: LexborNode, tag: str) -> None:
        context = self._context
        # A button in a sentence is one of its words.
        is_block = tag in _BLOCKS and not (tag == "button" and self._runs.follows_space())
        style = self._styles.declarations.get(node.mem_id, {})
        if style or html_styles.changes_formatting(tag):
            is_block = html_styles.is_block(style, tag, is_block)
            formatting = html_styles.formatting_within(tag, style, context.formatting)
            context = context._replace(formatting=formatting)
            if "white-space" in style:
                context = context._replace(keeps_lines=style["white-space"] == "pre-line")
            self._mark_nested_script(node, tag)
        if is_block:
            self._end_block()
            self._box = Box(node, tag, self._box, len(self._layout.blocks))
            self._layout.boxes.append(self._box)
        if tag in _HEADINGS or (self._headings and node.mem_id in self._headings):
            context = context._replace(is_heading=True, is_link=False)
        elif tag == "a":
            # Without an address, it is a link only if it is no target for other links.
            if "href" in node.attrs or not (node.id or "name" in node.attrs):
                self._links += 1
                context = context._replace(is_link=True)
        elif tag == "p" and context.is_link:
            # A link around paragraphs is a teaser, not a menu's entry.
            context = context._replace(is_link=False)
        elif tag == "code":
            context = context._replace(is_code=True)
        elif tag == "pre":
            context = context._replace(keeps_lines=True)
        self._context = context

    def _mark_nested_script(self, node: LexborNode, tag: str) -> None:
        """Unicode has one level of scripts, so a second is written as in TeX."""
        is_shifted = self._context.formatting.position is not Position.BASELINE
        if tag in ("sup", "sub") and is_shifted and node.prev is not None:
            self._add_text("^" if tag == "sup" else "_")

    def _close_box(self) -> None:
        self._end_block()
        self._box.end = len(self._layout.blocks)
        if self._box.start == self._box.end:
            self._layout.boxes.pop()

    def _end_block(self) -> None:
        if not self._runs:
            return
        is_heading = self._context.is_heading
        texts = paragraph_texts(self._runs.take(), is_heading)
        # A paragraph that is all code is a code block. A cell or a term is a name in its table.
        if self._has_code and not self._has_prose and self._box.tag in ("p", "div"):
            self._left_out[labels.CODE] += 1
            texts = []
        for text in texts:
            link_size = min(self._link_size, len(text))
            self._layout.blocks.append(Block(text, is_heading, link_size, self._links))
            self._link_size -= link_size
            self._links = 0
        self._link_size = 0
        self._has_code = self._has_prose = False

    def _add_line_break(self, node: LexborNode) -> None:
        if not self._context.is_heading and _ends_a_label(node):
            self._end_block()
        elif self._runs:
            self._runs.add(LINE_BREAK)

    def _is_footnote_mark(self, node: LexborNode, tag: str) -> bool:
        """A mark is a short link to a place in a page.

        It is raised, or else it clings to a word and has square brackets or a note's address.
        """
        if tag == "sup":
            return bool(node.css_first("a[href*='#']") and _is_mark(node.text(strip=True)))
        address = node.attrs.sget("href")
        if "#" not in address or not _is_mark(text := node.text(strip=True)):
            return False
        if (text.startswith("[") or _names_note(address)) and not self._runs.follows_space():
            return True
        formatting = self._context.formatting
        for element in node.traverse():
            if element.text(strip=True) == text:
                style = self._styles.declarations.get(element.mem_id, {})
                formatting = html_styles.formatting_within(element.tag or "", style, formatting)
        return formatting.position is Position.RAISED


def _labels_by_element(body: LexborNode) -> dict[int, str]:
    """Finds the elements that their markup declares to be no running text."""
    found = {}
    for label, selector in _LEFT_OUT_BY_SELECTOR.items():
        for node in body.css(selector):
            # A whole note may have its mark's class, and a page break may wrap the page's text.
            fits = _is_page_number if label == labels.PAGE_NUMBERS else _is_mark
            if not label or fits(node.text(strip=True)):
                found[node.mem_id] = label
    return found


def _is_code(pre: LexborNode) -> bool:
    return bool(pre.css_first(_MARKED_AS_CODE)) or not is_prose(pre.text())


def _ends_a_label(line_break: LexborNode) -> bool:
    """A line that is one link, or all in bold, is a heading in all but name."""
    label = line_break.prev
    if label is None or label.tag not in ("a", "b", "strong"):
        return False
    before, after = label.prev, line_break.next
    if before is not None and before.is_empty_text_node:
        before = before.prev
    if before is not None and before.tag != "br":
        return False
    rest = (after.text_content or "").strip() if after is not None else ""
    text = label.text().strip()
    return not (text and rest and surely_runs_on(text, rest))
