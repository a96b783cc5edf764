"""A web page's text as a reader sees it: that of its main content, and that around it."""

import re
from collections import Counter
from collections.abc import Iterator

import numpy as np
from selectolax.lexbor import LexborHTMLParser, LexborNode
from w3lib.encoding import html_to_unicode

from labse_jax.formats.documents.flow import plain, rejoined
from labse_jax.formats.documents.units import Unit
from labse_jax.formats.spacing import unwrapped

MAX_DEPTH = 2000
_NO_PROSE = """script style noscript template svg math pre textarea select iframe rt rp datalist
    audio video canvas noembed noframes title""".split()
# What a search of the page reveals, or a click on a tab, is still its text.
_HIDDEN = (
    "[hidden]:not([hidden=until-found i], [role=tabpanel]), dialog:not([open]), .sr-only, "
    ".visually-hidden, .screen-reader-text, .headerlink, .mw-editsection, sup.reference, "
    "[role=doc-noteref], [role=doc-backlink], a[href*='#'] > sup:only-child, "
    "sup > a[href*='#']:only-child, a.footnote-backref"
)
_HIDING = r"(?:display\s*:\s*none|visibility\s*:\s*hidden)"
_HIDING_STYLE = re.compile(rf"(?<![\w-]){_HIDING}", re.IGNORECASE)
_HIDING_RULE = re.compile(rf"(?:^|(?<=\}}))([^{{}}]*+)\{{[^{{}}]*?{_HIDING}", re.IGNORECASE)
_CONDITIONAL_RULES = re.compile(
    r"/\*.*?(?:\*/|\Z)|@(?:[^{};@]*+\{)(?:[^{}]*+\{[^{}]*+\})*+", re.DOTALL
)
_HEADINGS = "h1, h2, h3, h4, h5, h6, [role=heading]"
_BLOCKS = """address article aside blockquote button caption center dd details dialog div dl dt
    fieldset figcaption figure footer form h1 h2 h3 h4 h5 h6 header hr legend li main menu nav ol p
    pre section summary table td th tr ul""".split()
_MAIN = "main, [role=main]"
_AROUND = (
    "nav, footer, menu, body > header, [role=navigation], [role=banner], "
    "[role=contentinfo], [role=complementary], [role=search], [role=dialog]"
)
_NAMES = "nav menu footer header sidebar breadcrumb banner toc cookie copyright related".split()
_NAMED = ", ".join(f"[{key}*={name} i]" for name in _NAMES for key in ("class", "id"))
_NAME = re.compile(
    r"(?:^|[\W_])(?:doc|sub|top|main|site|page|sphinx)?"
    rf"({'|'.join(_NAMES)})(?:s|bar|box|igation|header|footer)?(?![a-z])",
    re.IGNORECASE,
)
# Links, and tags that need no end tag, do not nest.
_NESTING_TAG = re.compile(
    r"<(/?)(?!(?:a|area|base|br|col|d[dt]|embed|hr|img|input|li|link|meta|option|p|param|path|source"
    r"|t[dhr]|wbr)\b)[a-z]",
    re.IGNORECASE,
)
# Characters that are set aside for a program's own use.
_BREAK, _LINE_BREAK, _HEADING, _CODE = "\ufdd0\ufdd1\ufdd2\ufdd3"
_ONLY_CODE = re.compile(rf"[^\w{_CODE}]*+(?:{_CODE}[^{_CODE}]*+{_CODE}[^\w{_CODE}]*+)++")


def read(content: bytes, left_out: Counter[str]) -> list[Unit]:
    if b"\0" in content[:1024] and not content.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise ValueError("not HTML, but binary data")
    markup = html_to_unicode("", content)[1]
    if "\ufffd" in markup and "\ufffd".encode() not in content:
        line = markup.count("\n", 0, markup.index("\ufffd")) + 1
        raise ValueError(f"line {line} is not in the charset that the page declares, or else UTF-8")
    return page_units(markup, keeps_title=True)[0]


def page_units(markup: str, keeps_title: bool = False) -> tuple[list[Unit], list[Unit]]:
    """With `keeps_title`, a first-level heading counts as content even in the page's header."""
    if (body := _marked_body(markup)) is None:
        return [], []
    around: list[Unit] = []
    for area in _outermost(_areas_around(body)):
        if not (keeps_title and area.css_first("h1") and not _is_mostly_links(area)):
            around += _units(area)
            area.decompose(recursive=False)
    mains = _outermost(body.css(_MAIN))
    if keeps_title and mains and not any(main.css_first("h1") for main in mains):
        mains = body.css("h1")[:1] + mains
    units = [unit for main in mains or [body] for unit in _units(main)]
    for main in mains:
        main.decompose(recursive=False)
    numbered = [
        Unit(text, place, is_heading) for place, (text, _, is_heading) in enumerate(units, 1)
    ]
    return numbered, around + (list(_units(body)) if mains else [])


def fragment_units(markup: str) -> list[Unit]:
    """Of a piece of HTML that has no menus around it."""
    body = _marked_body(markup)
    return list(_units(body)) if body else []


def _marked_body(markup: str) -> LexborNode | None:
    """Less what is not shown, and with its structure marked in its text."""
    _require_shallow(markup)
    page = LexborHTMLParser(markup)
    if (body := page.body) is None:
        return None
    for node in _outermost(_hidden(page, body)):
        node.decompose(recursive=False)
    for selector, mark in ((", ".join(_BLOCKS), _BREAK), ("code", _CODE)):
        for node in body.css(selector):
            node.insert_before(mark)
            node.insert_after(mark)
    for heading in body.css(_HEADINGS):
        if heading.first_child:
            heading.first_child.insert_before(_HEADING)
    for node in body.css("br"):
        node.insert_before(_BREAK if _ends_a_label(node) else _LINE_BREAK)
    page.strip_tags(_NO_PROSE, recursive=True)
    return body


def _hidden(page: LexborHTMLParser, body: LexborNode) -> list[LexborNode]:
    nodes = body.css(_HIDDEN)
    styled = body.css("[style*=none i], [style*=hidden i]")
    nodes += [node for node in styled if _HIDING_STYLE.search(node.attrs["style"] or "")]
    # Of a style sheet, only rules that name a class or id and nothing else, on any screen.
    sheet = "".join(style.text() for style in page.css("style:not([media=print])"))
    if _HIDING_STYLE.search(sheet):
        rules = ",".join(_HIDING_RULE.findall(_CONDITIONAL_RULES.sub("", sheet)))
        names = {name.strip() for name in rules.split(",")}
        plain_names = [name for name in names if re.fullmatch(r"[a-z]*[.#][a-zA-Z_][\w-]*", name)]
        nodes += body.css(", ".join(sorted(plain_names)[:200])) if plain_names else []
    # A page may hide all of itself until its script has run.
    whole = len(body.text()) if nodes else 0
    return [
        node
        for node in _outermost([node for node in nodes if node.tag != "body"])
        if len(node.text()) < 0.9 * whole or not node.css_first("p")
    ]


def _ends_a_label(line_break: LexborNode) -> bool:
    """A line that is one link, or all in bold, is a heading in all but name."""
    label = line_break.prev
    if label is None or label.tag not in ("a", "b", "strong"):
        return False
    before = label.prev
    if before is not None and before.is_text_node and not before.text().strip():
        before = before.prev
    return before is None or before.tag == "br"


def _require_shallow(markup: str) -> None:
    """A parser takes time by the square of the depth."""
    if markup.count("<") > MAX_DEPTH:
        closes = np.array(_NESTING_TAG.findall(markup), "U1") == "/"
        depths = np.cumsum(np.where(closes, -1, 1))
        if (depths - np.minimum.accumulate(depths)).max(initial=0) > MAX_DEPTH:
            raise ValueError(f"HTML nested deeper than the limit of {MAX_DEPTH:,}")


def _areas_around(body: LexborNode) -> list[LexborNode]:
    """By their tags and roles, or by names such as `site-footer`."""
    half, areas = len(body.text()) / 2, body.css(_AROUND)
    for node in body.css(f"aside, {_NAMED}"):
        names = f"{node.attributes.get('class')} {node.id}"
        # A section's id is made from its heading, which may well be about menus or cookies.
        is_layout = node.tag in _BLOCKS and "section" not in (node.tag, *names.split())
        named = {name.lower() for name in _NAME.findall(names)} if is_layout else set()
        # A wrapper such as `below-header` holds the content too, and a sidebar may be a box of
        # prose. Those are told by their links instead.
        is_plain = named - {"sidebar", "related"} and len(node.text()) < half
        if is_plain or ((named or node.tag == "aside") and _is_mostly_links(node)):
            areas.append(node)
    return [node for node in areas if not node.css_first(_MAIN)]


def _is_mostly_links(node: LexborNode) -> bool:
    def size(part: LexborNode) -> int:
        return len(plain(part.text()).replace(" ", ""))

    return 2 * sum(map(size, node.css("a"))) > size(node)


def _outermost(nodes: list[LexborNode]) -> list[LexborNode]:
    by_id = {node.mem_id: node for node in nodes}

    def is_inside_another(node: LexborNode) -> bool:
        parent = node.parent
        while parent is not None and parent.mem_id not in by_id:
            parent = parent.parent
        return parent is not None

    return [node for node in by_id.values() if not is_inside_another(node)]


def _units(node: LexborNode) -> Iterator[Unit]:
    for block in node.text().split(_BREAK):
        if not block or block.isspace() or (_CODE in block and _ONLY_CODE.fullmatch(block)):
            continue
        lines = [plain(unwrapped(line.split("\n"))) for line in block.split(_LINE_BREAK)]
        is_heading = _HEADING in block
        texts = [unwrapped(lines)] if is_heading or len(lines) == 1 else rejoined(lines)
        yield from (Unit(text, 0, is_heading) for text in texts if text)
