"""A web page as a document of a dump."""

import contextlib
from collections.abc import Iterator
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser
from w3lib.encoding import html_to_unicode

from labse_jax.formats.documents.html import page_units
from labse_jax.formats.documents.html_parsing import parse_page
from labse_jax.formats.dumps.records import Document

# More than any site has languages.
_MAX_ALTERNATES = 500


def read_html(
    content: bytes, content_type: str = "", site: str = "", address: str = ""
) -> Document:
    """Decodes and parses a page. Relative links to its translations start from its `address`."""
    page = parse_page(html_to_unicode(content_type, content)[1])
    root = page.root.attributes if page.root else {}
    language, alternates = root.get("lang") or root.get("xml:lang"), [*_alternates(page, address)]
    main, around = page_units(page)
    return Document(
        lines=[unit.text for unit in main],
        is_web_page=True,
        around=[unit.text for unit in around],
        site=site,
        headings=[unit.text for unit in main if unit.is_heading],
        declared_language=language or "",
        alternates=alternates,
    )


def _alternates(page: LexborHTMLParser, address: str) -> Iterator[str]:
    """Yields the absolute address of each link that has an `hreflang`."""
    for link in page.css("link[hreflang][href], a[hreflang][href]")[:_MAX_ALTERNATES]:
        with contextlib.suppress(ValueError):  # It is no URL.
            yield urljoin(address, (link.attributes["href"] or "").strip())
