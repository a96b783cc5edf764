"""CommonMark, with GitHub's tables and what site generators add."""

import re
from collections import Counter
from collections.abc import Iterator

from markdown_it import MarkdownIt
from mdit_py_plugins.admon import admon_plugin
from mdit_py_plugins.deflist import deflist_plugin
from mdit_py_plugins.footnote import footnote_plugin
from mdit_py_plugins.front_matter import front_matter_plugin

from labse_jax.formats.documents.html import fragment_units
from labse_jax.formats.documents.units import Unit

MAX_DEPTH = 60
_TOML_FRONT_MATTER = re.compile(r"\A\+\+\+\r?\n.*?\n\+\+\+", re.DOTALL)
_DIRECTIVE = re.compile(
    r"\{[{%][^{}]{0,500}[}%]\}|\{:? ?[#.][^{}]{0,200}\}|^\[(?:[ xX]|![A-Z]+)\]|^:::.*"
    r"|\A\$\$[^$]*\$\$\Z",
    re.MULTILINE,
)


def read(content: bytes, left_out: Counter[str]) -> Iterator[Unit]:
    text = content.decode("utf-8-sig")
    text = _TOML_FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
    parser = MarkdownIt("commonmark", {"maxNesting": MAX_DEPTH + 2})
    parser.enable(["table", "strikethrough"]).use(front_matter_plugin).use(deflist_plugin)
    parser.use(admon_plugin).use(footnote_plugin, inline=False, move_to_end=False)
    notes: dict[str, object] = {}
    line, opener = 0, ""
    for token in parser.parse(text, notes):
        if token.level > MAX_DEPTH:
            raise ValueError(f"line {line} is nested deeper than the limit of {MAX_DEPTH}")
        line = token.map[0] + 1 if token.map else line
        if token.type in ("inline", "html_block"):
            for child in token.children or ():
                if child.type == "text":
                    child.content = _DIRECTIVE.sub("", child.content)
            markup = parser.renderer.render([token], parser.options, notes)
            for unit in () if _DIRECTIVE.fullmatch(token.content) else fragment_units(markup):
                yield Unit(unit.text, line, unit.is_heading or opener == "heading_open")
        opener = token.type
