"""Reads the articles of Wikipedia's XML dumps, and of WikiExtractor's output."""

import codecs
import html
import itertools
import re
from collections.abc import Iterator
from xml.etree import ElementTree

from mwparserfromhell.parser import ParserError

from labse_jax.formats.dumps.buffer import Buffer
from labse_jax.formats.dumps.records import MAX_RECORD_BYTES, TOO_LARGE, Document, ReportDamage
from labse_jax.formats.dumps.wikitext import GAP, extract_prose

# The local names of the namespaces File (6), Category (14) and Media (-2), in a dump's header.
_NAMESPACE = re.compile(rb'<namespace key="(?:6|14|-2)"[^>]*>([^<]+)<')
# Other names of those namespaces, which a dump does not list.
_NAMESPACE_ALIASES = {
    "file",
    "image",
    "media",
    "category",
    "cat",
    "分类",
    "分類",
    "к",
    "katégori",
    "ملف",
    "رده",
}
_FIRST_PAGE = re.compile(rb"<page>")
_MAX_HEADER_BYTES = 1 << 20
# WikiExtractor's placeholder for a formula or code, or the stray space where a template stood.
_EXTRACTOR_GAP = re.compile(r"(?:formula|codice)_\d+|(?<=\w) (?=[,.](?:\s|$)| \w)")


def read_dump(blocks: Iterator[bytes], report_damage: ReportDamage) -> Iterator[Document]:
    """Yields the prose of each article's newest revision, without redirects and talk pages."""
    buffer = Buffer(_as_utf8(blocks))
    buffer.find(_FIRST_PAGE, _MAX_HEADER_BYTES)
    namespaces = {name.decode(errors="replace").lower() for name in _NAMESPACE.findall(buffer.data)}
    namespaces |= _NAMESPACE_ALIASES
    for place, content in _split_elements(buffer, "page", report_damage):
        try:
            # XML that begins with <page> cannot declare entities, so it is safe to parse.
            page = ElementTree.fromstring(content)
            revisions = page.findall("revision/text")
            is_article = page.findtext("ns", "0") == "0" and page.find("redirect") is None
            if is_article and revisions:
                yield Document(extract_prose(revisions[-1].text or "", namespaces))
        except (ElementTree.ParseError, ParserError, RecursionError) as error:
            report_damage(place, f"cannot be parsed ({str(error).partition(':')[0][:80]})")


def read_wikiextractor(blocks: Iterator[bytes], report_damage: ReportDamage) -> Iterator[Document]:
    """Yields each article of a file of WikiExtractor's `<doc>` elements."""
    for _, content in _split_elements(Buffer(blocks), "doc", report_damage):
        _opening_tag, _, text = content.decode(errors="replace").partition("\n")
        yield wikiextractor_document(text.removesuffix("</doc>"))


def wikiextractor_document(text: str) -> Document:
    """Unescapes an article from WikiExtractor, and marks its lost formulas and templates."""
    return Document(_EXTRACTOR_GAP.sub(GAP, html.unescape(text)).split("\n"))


def _as_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Transcodes a stream that begins with UTF-16's byte-order mark, and leaves any other as is."""
    first = next(blocks, b"")
    blocks = itertools.chain([first], blocks)
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return (text.encode() for text in codecs.iterdecode(blocks, "utf-16", "replace"))
    return blocks


def _split_elements(
    buffer: Buffer, tag: str, report_damage: ReportDamage
) -> Iterator[tuple[str, bytes]]:
    """Yields the place and the bytes of each `<tag>` element, so a fault in one spoils no other."""
    opening = re.compile(rf"<{tag}[ >]".encode())
    closing_or_next_opening = re.compile(rf"</{tag}>|<{tag}(?:>| id=)".encode())
    number = 0
    while buffer.skip_to(opening).found:
        number += 1
        place = f"{tag} {number:,}"
        border = buffer.find(closing_or_next_opening, MAX_RECORD_BYTES)
        size = border.end() if border else len(buffer.data)
        if border and border[0].startswith(b"</") and size <= MAX_RECORD_BYTES:
            yield place, bytes(buffer.data[:size])
            buffer.drop(size)
        else:
            report_damage(place, TOO_LARGE if size > MAX_RECORD_BYTES else "cut short")
            buffer.drop(1)
