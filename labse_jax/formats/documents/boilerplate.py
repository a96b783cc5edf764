"""Finds the parts of a page that belong to its site: menus, banners and footers.

The evidence is an ARIA landmark, or link density (Kohlschütter et al., 2010, "Boilerplate
detection using shallow text features"). A class name only says where to measure that.
"""

import itertools
import re
from collections.abc import Iterable

from labse_jax.formats.documents import labels
from labse_jax.formats.documents.flow import is_closed
from labse_jax.formats.documents.html_text import Block, Box, Layout

_ROLES_BY_TAG = {
    "main": "main",
    "nav": "navigation",
    "search": "search",
    "header": "header",
    "footer": "footer",
    "aside": "complementary",
    "menu": "menu",
}
_NAVIGATION_ROLES = ("navigation", "search", "menubar", "doc-toc", "doc-pagelist")
_NEVER_FURNITURE = frozenset("body dd dt h1 h2 h3 h4 h5 h6 li pre th tr".split())
# Within these, a header or a footer is their own: an article's title, a quotation's source.
_SECTIONS = frozenset(
    "article aside blockquote details dialog fieldset figure li main nav section td".split()
)
# Cards, tables and articles have headers and footers too, so those count only as a whole name.
_names_links = re.compile(
    r"(?<![a-z])(?:doc|sub|top|main|site|page|sphinx)?"
    r"(?:nav|menu|sidebar|breadcrumb|toc|related|pagination)"
    r"(?:s|bar|box|igation|header|footer)?(?![a-z])"
    r"|(?<!\S)(?:(?:site|page|main|top)[-_]?)?(?:header|footer|banner)(?!\S)"
).search
# What pages had in place of <footer> before HTML5.
_is_footer_name = re.compile(r"(?:site|page|global)?[-_]?footer").fullmatch
# These have a header and a footer of their own, even where one of them fills the page.
_names_component = re.compile(
    r"(?<!\S)(?:card|modal|panel|accordion|entry|quote|blockquote|testimonial)(?![a-z])"
).search
# A single link is a card's title. A trail of breadcrumbs may have just two.
_MIN_LINKS = 2
# After a site's footer there is at most a notice or a "back to top".
_MAX_SHARE_AFTER_FOOTER = 0.1


def is_link(block: Block) -> bool:
    return 2 * block.link_size > len(block.text)


def is_sentence(block: Block) -> bool:
    return is_closed(block.text) and not is_link(block)


class Boilerplate:
    """Labels each block of a page.

    Attributes:
        labels: For each block, the kind of boilerplate that it is, or "" for content.
    """

    def __init__(self, layout: Layout, keeps_prose: bool) -> None:
        """Judges the page.

        Args:
            layout: The page's blocks and boxes.
            keeps_prose: Keeps headings outside navigation, with a page header that has one, and
                sentences outside <main>. They are worth translating, but repeat all over a crawl.
        """
        self._blocks = layout.blocks
        self._keeps_prose = keeps_prose
        self._sizes = _running_totals(len(block.text) for block in self._blocks)
        self._link_sizes = _running_totals(block.link_size for block in self._blocks)
        self._links = _running_totals(block.links for block in self._blocks)
        self._link_blocks = _running_totals(1 if is_link(x) else 0 for x in self._blocks)
        roles = [(box, role_of(box)) for box in layout.boxes if box.tag not in _NEVER_FURNITURE]
        self._mains = [box for box, role in roles if role == "main"]
        self._title = next((box for box in layout.boxes if box.tag == "h1"), None)
        self.labels = [""] * len(self._blocks)
        judged_up_to = 0
        for box, role in roles:
            if box.start >= judged_up_to and self._judge(box, role):
                judged_up_to = box.end
        if self._mains:
            self._label_outside_main()

    def _judge(self, box: Box, role: str) -> bool:
        """Labels what is boilerplate in `box`. Returns whether that settles all of it."""
        if role in _NAVIGATION_ROLES:
            return self._label_landmark(box, labels.NAVIGATION)
        if self._is_site_header_or_footer(box, role):
            blocks = self._blocks[box.start : box.end]
            is_title = role in ("header", "banner") and any(x.is_heading for x in blocks)
            if is_title and self._keeps_prose:
                return False
            return self._label_landmark(box, labels.HEADERS_AND_FOOTERS)
        is_aside = role in ("complementary", "menu")
        links = self._links[box.end] - self._links[box.start]
        if (links < _MIN_LINKS and not is_aside) or not self._is_mostly_links(box):
            return False
        if self._holds_content(box) or not (is_aside or _names_links(" ".join(_names(box)))):
            return False
        for index in range(box.start, box.end):
            block = self._blocks[index]
            if not (is_sentence(block) or (block.is_heading and self._keeps_prose)):
                self.labels[index] = labels.NAVIGATION
        return True

    def _label_landmark(self, box: Box, label: str) -> bool:
        """Spares a landmark that swallowed the content, as it does if its end tag is missing."""
        if self._mains and _contains(box, self._mains[0]):
            return False
        sentences = filter(is_sentence, self._blocks[box.start : box.end])
        is_last = box.end == len(self._blocks) and box.tag != "footer"
        if is_last and 2 * sum(len(block.text) for block in sentences) > self._sizes[-1]:
            return False
        self.labels[box.start : box.end] = [label] * (box.end - box.start)
        return True

    def _is_site_header_or_footer(self, box: Box, role: str) -> bool:
        if role in ("banner", "contentinfo"):
            return True
        if role in ("header", "footer"):
            return self._belongs_to_page(box)
        size_after = self._sizes[-1] - self._sizes[box.end]
        if box.start == 0 or size_after > _MAX_SHARE_AFTER_FOOTER * self._sizes[-1]:
            return False
        return any(map(_is_footer_name, _names(box))) and self._belongs_to_page(box)

    def _belongs_to_page(self, box: Box) -> bool:
        """Whether a header or a footer is the page's own, and not that of a card or an article."""
        if _names_component(" ".join(_names(box) + _names(box.parent or box))):
            return False
        owner = None
        ancestor = box.parent
        while ancestor is not None:
            if ancestor.tag in _SECTIONS:
                return False
            if owner is None and self._size(ancestor) > self._size(box):
                owner = ancestor
            ancestor = ancestor.parent
        if owner is None or (self._title and not _contains(owner, self._title)):
            return False
        return 2 * self._size(owner) > self._sizes[-1]

    def _label_outside_main(self) -> None:
        is_inside = [False] * len(self._blocks)
        for main in self._mains:
            is_inside[main.start : main.end] = [True] * (main.end - main.start)
        for index, block in enumerate(self._blocks):
            is_kept = self._keeps_prose and (block.is_heading or is_sentence(block))
            if not (is_inside[index] or is_kept or self.labels[index]):
                self.labels[index] = labels.OUTSIDE_MAIN

    def _holds_content(self, box: Box) -> bool:
        """Whether `box` is a wrapper, such as one named "with-sidebar", around the content."""
        return any(x and _contains(box, x) for x in (self._title, *self._mains[:1]))

    def _is_mostly_links(self, box: Box) -> bool:
        """By characters, or by blocks as in "Previous", "Next" and a long title between them."""
        link_size = self._link_sizes[box.end] - self._link_sizes[box.start]
        link_blocks = self._link_blocks[box.end] - self._link_blocks[box.start]
        return 2 * link_size > self._size(box) or 2 * link_blocks > box.end - box.start

    def _size(self, box: Box) -> int:
        return self._sizes[box.end] - self._sizes[box.start]


def role_of(box: Box) -> str:
    """Returns the ARIA role, or "header" or "footer" where that depends on the element's place."""
    return box.node.attrs.sget("role").strip().lower() or _ROLES_BY_TAG.get(box.tag, "")


def _names(box: Box) -> list[str]:
    """Returns the classes and the id. A section's id is made from its heading, so it has none."""
    names = f"{box.node.attrs.sget('class')} {box.node.id or ''}".lower().split()
    return [] if "section" in (box.tag, *names) else names


def _contains(outer: Box, inner: Box) -> bool:
    return outer.start <= inner.start and inner.end <= outer.end


def _running_totals(values: Iterable[int]) -> list[int]:
    return list(itertools.accumulate(values, initial=0))
