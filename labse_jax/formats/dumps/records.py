"""What all readers of dumps share: the document type, the size limit, and the report of damage."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

MAX_RECORD_BYTES = 16 << 20
TOO_LARGE = "larger than the limit of 16 MiB"

# Called with the place and the cause, for each record that cannot be used.
ReportDamage = Callable[[str, str], None]


class Document(NamedTuple):
    """A web page, an article, or a stretch of plain text.

    Attributes:
        lines: The paragraphs of its main content.
        is_web_page: Whether the cleaning rules for whole pages apply to it.
        around: A web page's boilerplate: the text that its markup puts outside the main content.
        site: Its web site, or the folder of a page that was saved as a file.
        address: Its URL, if it comes from a web archive.
        headings: Those of its lines that are headings.
        declared_language: The `lang` of a web page.
        alternates: The URLs of the translations that a web page links to by `hreflang`.
    """

    lines: Sequence[str]
    is_web_page: bool = False
    around: Sequence[str] = ()
    site: str = ""
    address: str = ""
    headings: Sequence[str] = ()
    declared_language: str = ""
    alternates: Sequence[str] = ()
