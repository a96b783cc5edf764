"""Turns a page's bytes into a tree, by the rules of HTML or, for XHTML, of XML."""

import html.entities
import re
from collections import Counter

from lxml import etree
from selectolax.lexbor import LexborHTMLParser
from w3lib.encoding import html_body_declared_encoding, html_to_unicode, http_content_type_encoding

from labse_jax.formats.documents.limits import count_elements, require_few_elements
from labse_jax.formats.documents.xml_trees import child, name_of, parse_xml

# An HTML parser's time grows with the square of the depth. Browsers flatten a page at 512.
MAX_DEPTH = 2000
VOID_ELEMENTS = frozenset(
    "area base br col embed hr img input link meta param source track wbr".split()
)
# These end without an end tag, at the next of their kind.
_SELF_ENDING = VOID_ELEMENTS | set("a dd dt li option p rp rt td th tr".split())
# A comment or a script is matched whole, so that nothing within it is taken for a tag.
_SKIPPED = r"<!--.*?(?:-->|\Z)|<(?:script|style)\b[^<>]*+(?<!/)>.*?(?:</s(?:cript|tyle)|\Z)"
_TAG = re.compile(rf"{_SKIPPED}|<(/?[a-z][^\s/<>]*+)", re.IGNORECASE | re.DOTALL)
_SELF_CLOSED_TAG = re.compile(
    rf"{_SKIPPED}|<(?!(?:{'|'.join(sorted(VOID_ELEMENTS))})[\s/])"
    r"([a-z][^\s/<>]*+)([^<>]*+)(?<=/)>(?![^<]*+</(?:script|style|title)\s*>)",
    re.IGNORECASE | re.DOTALL,
)
_ENTITY = re.compile(r"<!\[CDATA\[.*?(?:\]\]>|\Z)|&([A-Za-z][A-Za-z0-9]*;)", re.DOTALL)
_XML_ENTITIES = ("lt;", "gt;", "amp;", "quot;", "apos;")
_has_prefixed_tag = re.compile(r"<\w+:").search
_has_xml_syntax = re.compile(r"<(?:\w+:|!\[CDATA\[|!ENTITY)").search
_starts_as_xml = re.compile(r"\s*<\?xml\s").match


def decode_page(content: bytes, content_type: str = "") -> str:
    """Decodes by the byte-order mark, else by the declared charset, else as UTF-8.

    Raises:
        ValueError: If the content is binary, or is not in that encoding.
    """
    if b"\0" in content[:1024] and not content.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise ValueError("is not HTML, but binary data")
    # Left to itself, the library guesses at a code page.
    charset = http_content_type_encoding(content_type) or html_body_declared_encoding(content)
    encoding, markup = html_to_unicode(f"text/html; charset={charset or 'utf-8'}", content)
    if "\ufffd" in markup and "\ufffd".encode() not in content:
        line = markup.count("\n", 0, markup.index("\ufffd")) + 1
        raise ValueError(
            f"line {line} is not {encoding.upper()} text; "
            "name the file's encoding, as --encoding cp1252"
        )
    return markup


def parse_page(markup: str, is_xhtml: bool = False) -> LexborHTMLParser:
    """Parses a page as XML if `is_xhtml`, or if it declares XML and uses syntax that HTML lacks.

    Much XHTML is not well-formed, and much is served as HTML. So a self-closed tag closes its
    element in HTML too, where `<script/>` would else swallow the rest of the page.
    """
    elements = count_elements(markup)
    require_few_elements(elements)
    if is_xhtml or (_starts_as_xml(markup) and _has_xml_syntax(markup)):
        markup = _xml_as_html(markup)
    if "/>" in markup:
        markup = _SELF_CLOSED_TAG.sub(_with_end_tag, markup)
    if elements > MAX_DEPTH:
        _require_shallow(markup)
    return LexborHTMLParser(markup)


def _with_end_tag(tag: re.Match[str]) -> str:
    return f"<{tag[1]}{tag[2][:-1]}></{tag[1]}>" if tag[1] else tag[0]


def _xml_as_html(markup: str) -> str:
    """Resolves what only XML has: CDATA sections, declared entities and namespace prefixes."""
    try:
        root = parse_xml(_ENTITY.sub(_as_character_references, markup).lstrip().encode(), "utf-8")
    except ValueError:
        # Read as HTML, the page would have holes where its own entities stood.
        if "<!ENTITY" in markup:
            raise
        return markup
    if _has_prefixed_tag(markup):
        # EPUB's switch holds the same content twice: as MathML or the like, and as a fallback.
        for switch in list(root.iter("{http://www.idpf.org/2007/ops}switch")):
            math = switch.find("{*}case/{*}math")
            shown = child(switch, "default") if math is None else math
            switch[:] = [] if shown is None else [shown]
        for element in root.iter(etree.Element):
            if element.prefix:
                element.tag = name_of(element)
    serialized = etree.tostring(root, encoding="unicode")
    require_few_elements(count_elements(serialized))
    # HTML does not unescape a style sheet, where ">" is a combinator.
    return re.sub(r"<style\b[^<]*", lambda style: style[0].replace("&gt;", ">"), serialized)


def _as_character_references(entity: re.Match[str]) -> str:
    """XHTML declares names such as &nbsp; in a DTD, which is not fetched."""
    characters = html.entities.html5.get(entity[1] or "")
    if characters is None or entity[1] in _XML_ENTITIES:
        return entity[0]
    return "".join(f"&#{ord(character)};" for character in characters)


def _require_shallow(markup: str) -> None:
    """Bounds the depth by the number of start tags that no end tag has matched yet."""
    open_tags: Counter[str] = Counter()
    depth = 0
    for tag in _TAG.findall(markup.lower()):
        if not tag or tag in _SELF_ENDING:
            continue
        if tag[0] != "/":
            open_tags[tag] += 1
            depth += 1
            if depth > MAX_DEPTH:
                raise ValueError(f"HTML nested deeper than the limit of {MAX_DEPTH:,}")
        elif open_tags.get(tag[1:]):
            open_tags[tag[1:]] -= 1
            depth -= 1
