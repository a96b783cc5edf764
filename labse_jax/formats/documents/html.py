"""A web page's text as a reader sees it."""

from collections import Counter
from collections.abc import Iterable, Sequence

from selectolax.lexbor import LexborHTMLParser

from labse_jax.formats.documents import labels
from labse_jax.formats.documents.boilerplate import Boilerplate
from labse_jax.formats.documents.css import StyleSheet
from labse_jax.formats.documents.html_parsing import decode_page, parse_page
from labse_jax.formats.documents.html_styles import PageStyles
from labse_jax.formats.documents.html_text import Block, Layout, lay_out
from labse_jax.formats.documents.units import Unit


def read(content: bytes, left_out: Counter[str], is_xhtml: bool = False) -> list[Unit]:
    layout = page_layout(parse_page(decode_page(content), is_xhtml), left_out, is_web_page=True)
    block_labels = Boilerplate(layout, keeps_prose=True).labels
    left_out.update(filter(None, block_labels))
    return _content(layout, block_labels)


def page_units(page: LexborHTMLParser) -> tuple[list[Unit], list[Unit]]:
    """Splits a crawled page into its main content and the boilerplate around that."""
    layout = page_layout(page, Counter(), is_web_page=True)
    block_labels = Boilerplate(layout, keeps_prose=False).labels
    landmarks, outside_main = [], []
    for block, label in zip(layout.blocks, block_labels, strict=True):
        if label == labels.OUTSIDE_MAIN:
            outside_main.append(block)
        elif label:
            landmarks.append(block)
    return _content(layout, block_labels), units_of(landmarks + outside_main)


def fragment_units(markup: str, left_out: Counter[str]) -> list[Unit]:
    """Reads HTML that is part of another document, and so has no site around it."""
    return units_of(page_layout(parse_page(markup), left_out).blocks)


def page_layout(
    page: LexborHTMLParser,
    left_out: Counter[str],
    linked_sheets: Sequence[StyleSheet] = (),
    is_web_page: bool = False,
) -> Layout:
    """Returns all visible text.

    Args:
        page: The parsed page.
        left_out: Counts what is hidden, or is no running text.
        linked_sheets: The style sheets that the page links to.
        is_web_page: Whether the page may have scripts that reveal its content.
    """
    if page.body is None:
        return Layout()
    styles = PageStyles(page, page.body, linked_sheets)
    if is_web_page:
        styles.show_wrappers(page.body)
    return lay_out(page.body, styles, left_out)


def units_of(blocks: Iterable[Block]) -> list[Unit]:
    return [Unit(block.text, place, block.is_heading) for place, block in enumerate(blocks, 1)]


def _content(layout: Layout, block_labels: list[str]) -> list[Unit]:
    pairs = zip(layout.blocks, block_labels, strict=True)
    return units_of(block for block, label in pairs if not label)
