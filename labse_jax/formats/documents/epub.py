"""EPUB 2 and 3: the pages of a book in the order of its spine."""

import re
from collections import Counter
from collections.abc import Iterator

from selectolax.lexbor import LexborHTMLParser

from labse_jax.formats.documents import labels
from labse_jax.formats.documents.boilerplate import is_link, role_of
from labse_jax.formats.documents.css import StyleSheet, is_for_screens
from labse_jax.formats.documents.html import page_layout, units_of
from labse_jax.formats.documents.html_parsing import decode_page, parse_page
from labse_jax.formats.documents.html_text import Block, Layout
from labse_jax.formats.documents.packages import Package, part_key, resolve
from labse_jax.formats.documents.units import Unit
from labse_jax.formats.documents.xml_trees import Element

# Each scheme leaves its licence in a file of its own.
_DRM_BY_FILE = {
    "META-INF/license.lcpl": "Readium LCP",
    "META-INF/sinf.xml": "Apple FairPlay",
    "META-INF/rights.xml": "Adobe ADEPT",
    "rights.xml": "Kobo",
}
_IMPORT = re.compile(r"""@import\s+(?:url\(\s*)?["']?([^"'()\s;]+)""")
# Books link to two or three style sheets, and chain as many fallbacks for a page.
_MAX_SHEETS = 50
_MAX_FALLBACKS = 10


def read(content: bytes, left_out: Counter[str]) -> list[Unit]:
    return units_of(_Book(Package(content, "EPUB"), left_out).blocks())


class _Book:
    def __init__(self, package: Package, left_out: Counter[str]) -> None:
        self._package = package
        self._left_out = left_out
        self._sheets: dict[str, tuple[StyleSheet, list[str]]] = {}
        root_file = package.xml("META-INF/container.xml").find(".//{*}rootfile[@full-path]")
        if root_file is None:
            raise ValueError("is damaged: META-INF/container.xml names no package document")
        self._opf_name = resolve("", root_file.get("full-path"))
        self._opf = package.xml(self._opf_name)

    def blocks(self) -> Iterator[Block]:
        pages = list(dict.fromkeys(self._spine()))
        self._require_no_drm(pages)
        guide = self._opf.iterfind("{*}guide/{*}reference[@type='toc']")
        contents = {part_key(self._target(reference)) for reference in guide}
        # All pages are unzipped first, so that a book over the limits is refused at once.
        for name, content in [(name, self._package.read(name)) for name in pages]:
            try:
                page = parse_page(decode_page(content), is_xhtml=True)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
            layout = page_layout(page, self._left_out, self._linked_sheets(name, page))
            entries = _contents_entries(layout, part_key(name) in contents)
            self._left_out.update([labels.CONTENTS] * len(entries))
            yield from (block for at, block in enumerate(layout.blocks) if at not in entries)

    def _target(self, element: Element) -> str:
        return resolve(self._opf_name, element.get("href", ""))

    def _spine(self) -> Iterator[str]:
        """Yields the name of each page. One that is a picture may have a page as its fallback."""
        manifest = {item.get("id"): item for item in self._opf.iterfind("{*}manifest//{*}item")}
        references = self._opf.findall("{*}spine/{*}itemref")
        if not references:
            raise ValueError(f"is damaged: {self._opf_name} lists no pages in its spine")
        for reference in references:
            item = manifest.get(reference.get("idref"))
            if item is None:
                raise ValueError(f"is damaged: its manifest lacks {reference.get('idref')!r}")
            for _ in range(_MAX_FALLBACKS):
                if not _is_page(item):
                    item = manifest.get(item.get("fallback", ""), item)
            if _is_page(item):
                yield self._target(item)
            else:
                self._left_out[labels.OBJECTS] += 1

    def _require_no_drm(self, pages: list[str]) -> None:
        """Fonts are often encrypted in books without DRM, so only the pages count."""
        references = self._package.optional_xml("META-INF/encryption.xml")
        encrypted = {part_key(x.get("URI", "")) for x in references.iter("{*}CipherReference")}
        if "rights.xml" in self._package or not encrypted.isdisjoint(map(part_key, pages)):
            schemes = (scheme for name, scheme in _DRM_BY_FILE.items() if name in self._package)
            scheme = next(schemes, "an unknown scheme")
            raise ValueError(f"is protected by DRM ({scheme}); use a copy without it")

    def _linked_sheets(self, page_name: str, page: LexborHTMLParser) -> list[StyleSheet]:
        """Returns the style sheets in the order of the cascade: each after those it imports."""
        links = page.css("link[rel~=stylesheet i]:not([rel~=alternate i])")
        targets = [x.attrs.sget("href") for x in links if is_for_screens(x.attrs.sget("media"))]
        targets += [url for style in page.tags("style") for url in _IMPORT.findall(style.text())]
        pending = [resolve(page_name, target) for target in targets]
        sheets: dict[str, StyleSheet] = {}
        while pending and len(sheets) < _MAX_SHEETS:
            name = pending.pop()
            if name not in sheets and name in self._package:
                sheets[name], imports = self._sheet(name)
                pending += imports
        return list(reversed(sheets.values()))

    def _sheet(self, name: str) -> tuple[StyleSheet, list[str]]:
        """Returns a style sheet, and the names of those that it imports."""
        if name not in self._sheets:
            text = self._package.read(name).decode("utf-8-sig", "replace")
            imports = [resolve(name, url) for url in _IMPORT.findall(text)[:_MAX_SHEETS]]
            self._sheets[name] = StyleSheet(text), imports
        return self._sheets[name]


def _is_page(item: Element) -> bool:
    media_type = item.get("media-type", "text/html")
    return "html" in media_type or "xml" in media_type or "oeb1-document" in media_type


def _contents_entries(layout: Layout, is_contents_page: bool) -> set[int]:
    """Finds the blocks of a table of contents: a <nav> in EPUB 3, the guide's page in EPUB 2."""
    entries: set[int] = set()
    for box in layout.boxes:
        if box.start not in entries and role_of(box) in ("navigation", "doc-toc", "doc-pagelist"):
            entries.update(range(box.start, box.end))
    if is_contents_page:
        for index, block in enumerate(layout.blocks):
            if is_link(block) and not block.is_heading:
                entries.add(index)
    return entries
