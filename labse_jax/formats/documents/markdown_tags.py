"""Tells HTML in Markdown from words in angle brackets, as in "type <file name>".

CommonMark takes both for tags, and a browser then hides the second, or all that follows it.
"""

import re
from collections.abc import Sequence

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block
from markdown_it.token import Token

_TAG = re.compile(r"<(/?)([A-Za-z][\w:.-]*)([^<>]*>?)")
_END_TAG = re.compile(r"</([A-Za-z][\w:.-]*)")
_BREAKS = ("br", "hr", "wbr")
# At the start of a line these are markup, even though their end tags are often left out.
_LAYOUT = (*_BREAKS, "p", "div", "center", "li", "dd", "dt", "td", "th", "tr")
_CLOSED_NAMES = "closed_tag_names"


def tags_plugin(parser: MarkdownIt) -> None:
    """Makes a line that only starts with a word in angle brackets an ordinary paragraph."""
    interrupts = ["paragraph", "reference", "blockquote"]
    parser.block.ruler.at("html_block", _html_block, {"alt": interrupts})


def _html_block(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    tag = _TAG.match(state.src, state.bMarks[line] + state.tShift[line], state.eMarks[line])
    if tag and not (_is_surely_markup(tag) or tag[2].lower() in _LAYOUT):
        if _CLOSED_NAMES not in state.env:
            state.env[_CLOSED_NAMES] = {name.lower() for name in _END_TAG.findall(state.src)}
        if tag[2].lower() not in state.env[_CLOSED_NAMES]:
            return False
    return html_block(state, line, end_line, silent)


def keep_mentioned_tags(tokens: Sequence[Token]) -> None:
    """Turns a paragraph's tags into text where they have no partner and no attribute's value."""
    unmatched: dict[str, list[Token]] = {}
    mentions = []
    for token in tokens:
        tag = _TAG.match(token.content) if token.type == "html_inline" else None
        if not tag or tag[2].lower() in _BREAKS:
            continue
        starts = unmatched.setdefault(tag[2].lower(), [])
        if not tag[1]:
            starts.append(token)
        elif starts:
            starts.pop()
            if tag[2].lower() in ("ul", "ol"):
                unmatched.pop("li", None)
        # At the edge of a paragraph, an end tag closes a block that began before it.
        elif token is not tokens[0] and token is not tokens[-1]:
            mentions.append(token)
    for starts in unmatched.values():
        for token in starts:
            if (tag := _TAG.match(token.content)) and not _is_surely_markup(tag):
                mentions.append(token)
    for token in mentions:
        token.type = "text"


def _is_surely_markup(tag: re.Match[str]) -> bool:
    return "=" in tag[3] or tag[3].endswith("/>")
