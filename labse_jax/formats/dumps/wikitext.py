"""Extracts the prose from MediaWiki markup, without references, lists, tables and templates."""

import re
from collections.abc import Container

import mwparserfromhell
from mwparserfromhell import nodes
from mwparserfromhell.wikicode import Wikicode

# Stands where a template or formula would supply words, so that cleaning can drop that sentence.
GAP = "\ufffc"
# Marks the lines of a list until they are removed. It is a non-character, which no text has.
_LIST_ITEM = "\ufdd0"
_HIDDEN_TAGS = set(
    "ref references table gallery timeline imagemap pre source syntaxhighlight score graph "
    "mapframe includeonly".split()
)
_FORMULA_TAGS = {"math", "chem", "ce", "hiero"}
# Templates that only format their last argument.
_WRAPPERS = {"nowrap", "nobr", "small", "lang", "transl"}
_COMMENT = re.compile(r"<!--.*?(?:-->|\Z)|__[A-Z]+__", re.DOTALL)
_APOSTROPHES = re.compile(r"(''+)")
# How many apostrophes make each kind of emphasis.
_ITALIC = 2
_BOLD = 3
_BOLD_ITALIC = 5
# Text with variants for several scripts, as in Chinese: -{flags|rules}-.
_VARIANTS = re.compile(r"-\{(?:([\w;\s-]{1,40})\|)?([^{}]*)\}-")
_MEDIA_FILE = re.compile(
    r"\.(?:jpe?g|png|gif|svg|tiff?|webp|webm|og[gva]|wav|mp3|pdf|djvu)\s*$", re.I
)
# References are a third of an article, and are far cheaper to cut than to parse.
_REFERENCE = re.compile(r"<ref(?:\s[^<>]*)?(?:/>|(?<!/)>(?:(?!<ref)[^<]*+<)+?/ref>)", re.IGNORECASE)
# The prefix of a link to the same article in another language.
_LANGUAGE_PREFIX = re.compile(r"[a-z]{2,3}(-[a-z]+)*")
# Between sentences, a template is a note or a box, and nothing is missing without it.
_GAP_BETWEEN_SENTENCES = re.compile(
    rf"(^|[.!?。！？।,;][\"”»)]?){GAP}+(?=\s|$|(?<=[。！？]{GAP}))", re.MULTILINE
)
# Brackets with a template in them, such as a pronunciation, can go without harm to the sentence.
_ASIDE_WITH_GAP = re.compile(rf" ?[(（][^()（）\n{GAP}]*+{GAP}[^()（）\n]*+[)）]")


def extract_prose(markup: str, namespaces: Container[str]) -> list[str]:
    """Converts an article's markup to lines of plain text.

    Args:
        markup: The article's wikitext.
        namespaces: Lower-case prefixes, such as `file`, of links that are not part of the text.
    """
    markup = _COMMENT.sub("", markup)
    markup = _REFERENCE.sub("", markup)
    markup = _VARIANTS.sub(_first_variant, markup)
    markup = "\n".join(map(_strip_emphasis, markup.split("\n")))
    text = _render(mwparserfromhell.parse(markup, skip_style_tags=True), namespaces)
    text = _GAP_BETWEEN_SENTENCES.sub(r"\1", text)
    text = _ASIDE_WITH_GAP.sub("", text)
    # Lists are mostly of books and links, with full stops that end no sentence.
    return [line for line in text.split("\n") if _LIST_ITEM not in line]


def _strip_emphasis(line: str) -> str:
    """Removes the apostrophes that mark bold and italics, and keeps those that MediaWiki shows."""
    # Text and runs of apostrophes alternate, so the runs have the odd indices.
    parts = _APOSTROPHES.split(line)
    markup_sizes = {index: _markup_size(parts[index]) for index in range(1, len(parts), 2)}
    sizes = list(markup_sizes.values())
    italics = sizes.count(_ITALIC) + sizes.count(_BOLD_ITALIC)
    bolds = sizes.count(_BOLD) + sizes.count(_BOLD_ITALIC)
    # If neither kind closes, one bold mark is really an apostrophe and an italic mark.
    if italics % 2 and bolds % 2 and _BOLD in sizes:
        bold_runs = [index for index, size in markup_sizes.items() if size == _BOLD]
        chosen = min(bold_runs, key=lambda index: _apostrophe_rank(parts[index - 1]))
        markup_sizes[chosen] = _ITALIC
    return "".join(part[markup_sizes.get(index, 0) :] for index, part in enumerate(parts))


def _markup_size(apostrophes: str) -> int:
    """Counts how many of a run of apostrophes are markup. Four are a literal one and bold."""
    return _BOLD if len(apostrophes) == 4 else min(len(apostrophes), _BOLD_ITALIC)


def _apostrophe_rank(before: str) -> tuple[bool, bool]:
    """Ranks places for a literal apostrophe: after a one-letter word, any word, or a space."""
    last_two = before[-2:].rjust(2)
    return last_two[1] == " ", last_two[0] != " "


def _first_variant(match: re.Match[str]) -> str:
    """Returns the first variant of `-{zh-hans:软件; zh-hant:軟體}-`, unless a flag hides it."""
    flags, rules = match.groups("")
    if {"H", "T", "-"} & {flag.strip() for flag in flags.split(";")}:
        return ""
    variant = re.search(r"(?:^|=>|;)\s*[a-z]{2,3}(?:-[a-z]+)?\s*:([^;]*)", rules)
    return variant[1].strip() if variant else rules


def _render(code: Wikicode | None, namespaces: Container[str]) -> str:
    """Returns the visible text of parsed markup."""
    if not code:
        return ""
    return "".join(_render_node(node, namespaces) for node in code.nodes)


def _render_node(node: nodes.Node, namespaces: Container[str]) -> str:
    """Returns the visible text of one node. Headings and the like have none."""
    if isinstance(node, nodes.Text):
        return str(node.value)
    if isinstance(node, nodes.Wikilink):
        return _render_link(node, namespaces)
    if isinstance(node, nodes.Template):
        return _render_template(node, namespaces)
    if isinstance(node, nodes.Tag):
        return _render_tag(node, namespaces)
    if isinstance(node, nodes.ExternalLink):
        return _render(node.title, namespaces) if node.brackets else str(node.url)
    if isinstance(node, nodes.HTMLEntity):
        return node.normalize()
    return ""


def _render_link(link: nodes.Wikilink, namespaces: Container[str]) -> str:
    """Returns a link's text, or nothing for a picture, a category or another language's article."""
    title = str(link.title)
    if ":" in title:
        prefix = title.partition(":")[0]
        if prefix.strip().lower() in namespaces or _MEDIA_FILE.search(title):
            return ""
        if not link.text and _LANGUAGE_PREFIX.fullmatch(prefix):
            return ""
    return _render(link.text or link.title, namespaces).lstrip(":")


def _render_template(template: nodes.Template, namespaces: Container[str]) -> str:
    """Returns the text inside a template that only formats it, and `GAP` for any other."""
    positional = [parameter.value for parameter in template.params if not parameter.showkey]
    if positional and str(template.name).strip().lower() in _WRAPPERS:
        return _render(positional[-1], namespaces)
    return GAP


def _render_tag(tag: nodes.Tag, namespaces: Container[str]) -> str:
    """Returns an HTML or MediaWiki tag's text, or the mark of a list item or a formula."""
    name = str(tag.tag).lower()
    if name in ("li", "dt"):
        return _LIST_ITEM
    if name in _HIDDEN_TAGS:
        return ""
    if name in _FORMULA_TAGS:
        return GAP
    text = _render(tag.contents, namespaces)
    return f" {text}" if name == "br" else text
