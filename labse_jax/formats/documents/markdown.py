"""CommonMark, with GitHub's tables and what site generators add."""

import functools
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.token import Token
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from labse_jax.formats.documents import labels
from labse_jax.formats.documents.flow import paragraph_texts
from labse_jax.formats.documents.html import fragment_units
from labse_jax.formats.documents.markdown_tags import keep_mentioned_tags, tags_plugin
from labse_jax.formats.documents.preformatted import is_prose
from labse_jax.formats.documents.units import Unit

# Lists and quotations within each other. A list takes two levels.
MAX_DEPTH = 60
# Five for each of the 200,000 sentences that a document may have.
MAX_LINES = 1_000_000
_TOML_FRONT_MATTER = re.compile(r"\A\+\+\+\r?\n.*?\n\+\+\+", re.DOTALL)
# Liquid's tags, Hugo's shortcodes, attribute lists, task boxes, alerts and fenced containers.
# A variable such as {{ user }} is a word of its sentence, and stays.
_DIRECTIVE = re.compile(
    r"\{%[^{}]{0,500}%\}|\{\{[<%][^{}]{0,500}[>%]\}\}|(?<!\{)\{:? ?[#.][A-Za-z][^{}]{0,200}\}"
)
_LEADING_DIRECTIVE = re.compile(r"\[[ xX]\](?= )|\[![A-Z]+\]|:::+ ?(?:\{[^{}]*\}|[\w-]*)")
_is_template_line = re.compile(r"\{\{[^{}]*\}\}").fullmatch
_is_display_math = re.compile(r"\$\$[^$]*\$\$").fullmatch
_ends_in_factor = re.compile(r"(?:\d|(?<![A-Za-z])[A-Za-z])\Z").search
_starts_with_factor = re.compile(r"[\dA-Za-z(]").match
_LABELS_BY_TOKEN = {"front_matter": labels.FRONT_MATTER, "fence": labels.CODE}
# Where a paragraph has no other tokens than these, it needs no HTML parser.
_PLAIN_TOKENS = frozenset(
    "text softbreak image em_open em_close strong_open strong_close link_open link_close".split()
)


@functools.cache
def _parser() -> MarkdownIt:
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH + 2})
    parser.enable(["table", "strikethrough"])
    for plugin in (front_matter_plugin, deflist_plugin, admon_plugin, tags_plugin):
        parser.use(plugin)
    return parser.use(footnote_plugin, inline=False, move_to_end=False)


def read(content: bytes, left_out: Counter[str]) -> Iterator[Unit]:
    text = content.decode("utf-8-sig")
    if text.count("\n") > MAX_LINES:
        raise ValueError(f"has more lines than the limit of {MAX_LINES:,}; split it")
    if front_matter := _TOML_FRONT_MATTER.match(text):
        left_out[labels.FRONT_MATTER] += 1
        text = "\n" * front_matter[0].count("\n") + text[front_matter.end() :]
    environment: dict[str, Any] = {}
    line, previous_type = 0, ""
    for token in _parser().parse(text, environment):
        if token.level > MAX_DEPTH:
            raise ValueError(f"line {line} is nested deeper than the limit of {MAX_DEPTH}")
        if token.map:
            line = token.map[0] + 1
        for unit in _units(token, environment, left_out):
            yield Unit(unit.text, line, unit.is_heading or previous_type == "heading_open")
        previous_type = token.type


def _units(token: Token, environment: dict[str, Any], left_out: Counter[str]) -> list[Unit]:
    if token.type == "html_block":
        return fragment_units(token.content, left_out)
    if token.type == "inline":
        return _inline_units(token, environment, left_out)
    # People also indent a paragraph without meaning code.
    if token.type == "code_block" and is_prose(token.content):
        return [Unit(text, 0) for x in token.content.split("\n\n") for text in paragraph_texts(x)]
    if token.type == "code_block":
        left_out[labels.CODE] += 1
    elif token.type in _LABELS_BY_TOKEN:
        left_out[_LABELS_BY_TOKEN[token.type]] += 1
    return []


def _inline_units(token: Token, environment: dict[str, Any], left_out: Counter[str]) -> list[Unit]:
    if _is_template_line(token.content) or _is_display_math(token.content):
        left_out[labels.CODE if token.content[0] == "$" else labels.DIRECTIVES] += 1
        return []
    children = token.children or []
    _remove_directives(children, left_out)
    _keep_multiplications(children)
    keep_mentioned_tags(children)
    if marks := [child for child in children if child.type == "footnote_ref"]:
        left_out[labels.FOOTNOTE_MARKS] += len(marks)
        children = [child for child in children if child.type != "footnote_ref"]
    if all(child.type in _PLAIN_TOKENS for child in children):
        pieces = [_plain_text(child) for child in children]
        return [Unit(text, 0) for text in paragraph_texts("".join(pieces))]
    parser = _parser()
    paragraph = token.copy(children=children)
    return fragment_units(
        parser.renderer.render([paragraph], parser.options, environment), left_out
    )


def _plain_text(token: Token) -> str:
    if token.type == "softbreak":
        return "\n"
    return token.content if token.type == "text" else ""


def _remove_directives(tokens: Sequence[Token], left_out: Counter[str]) -> None:
    starts_line = True
    for token in tokens:
        if token.type == "text":
            token.content, count = _DIRECTIVE.subn("", token.content)
            if starts_line and (directive := _LEADING_DIRECTIVE.match(token.content)):
                token.content = token.content[directive.end() :]
                count += 1
            if count:
                left_out[labels.DIRECTIVES] += count
        starts_line = token.type == "softbreak"


def _keep_multiplications(tokens: Sequence[Token]) -> None:
    """Restores the asterisks of 2*3*4 and x**2+y**2, which CommonMark takes for emphasis."""
    open_emphases: list[int] = []
    for index, token in enumerate(tokens):
        if token.type in ("em_open", "strong_open"):
            open_emphases.append(index)
        elif token.type in ("em_close", "strong_close") and open_emphases:
            start = open_emphases.pop()
            if start > 0 and index + 1 < len(tokens):
                before, after = _plain_text(tokens[start - 1]), _plain_text(tokens[index + 1])
                if _ends_in_factor(before[-2:]) and _starts_with_factor(after):
                    for marker in (tokens[start], token):
                        marker.type, marker.content = "text", marker.markup
