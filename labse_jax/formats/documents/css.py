"""The CSS cascade, for the few properties that change what a page says."""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from labse_jax.formats.documents.symbol_fonts import symbol_font

# Each rule that may apply costs a pass over the page. Sites' frameworks have a few hundred.
MAX_RULES = 1000
# At-rules around a rule, as in @layer, @supports and @media within each other.
_MAX_NESTING = 4
# Set on an element that some size of screen shows, whatever the other rules say.
SHOWN_ON_SOME_SCREEN = "shown-on-some-screen"

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->|<!\[CDATA\[|\]\]>", re.DOTALL)
_UP_TO_BRACE = re.compile(r"([^{}]*+)([{}]|\Z)")
_DECLARATION = re.compile(
    r"(?:^|;)\s*(display|visibility|vertical-align|text-decoration|font-family|white-space)"
    r"(?:-line)?\s*:([^;!]*)(!\s*important)?"
)
_has_small_type = re.compile(r"font-size\s*:\s*(?:0?\.[4-8]\d*r?em|[4-8]\d[.\d]*%|smaller)").search
_is_at_top = re.compile(r"vertical-align\s*:\s*(?:text-)?top").search
_OFFSET = re.compile(r"(?<![\w-])(top|bottom)\s*:\s*(-?)(\d*\.\d+r?em)")
_NAME = r"(?:[\w-]|\\.)+"
_NAME_IN_SELECTOR = re.compile(rf"[.#]({_NAME})")
_NAMES_IN_MARKUP = re.compile(r"""\s(?:class|id)\s*=\s*("[^"]*|'[^']*|[^\s>]*)""", re.IGNORECASE)
_CONDITION_IN_SELECTOR = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")
# No pseudo-elements and no states such as :hover. Only one descendant combinator, because each
# multiplies the time by the page's depth.
_COMPOUND = rf"(?:[.#]?{_NAME}+|\*|\[[^\[\]]*\]|:root|:not\([^():]*\)|:(?:first|last)-child)++"
_CHAIN = rf"{_COMPOUND}(?:\s*+[>+]\s*+{_COMPOUND}){{0,3}}"
_is_supported = re.compile(rf"{_CHAIN}(?:\s++{_CHAIN})?").fullmatch
_names_screens = re.compile(r"(?:^|,) ?(?:only )?(?:all|screen) ?(?:,|$)").search

Declarations = dict[str, str]


class _Rule(NamedTuple):
    specificity: tuple[int, int, int]
    selector: str
    names: frozenset[str]
    declarations: Declarations


class StyleSheet:
    """A style sheet's rules, indexed by a class or an id that each needs."""

    def __init__(self, text: str) -> None:
        self._index: dict[str, list[tuple[int, str, Declarations]]] = defaultdict(list)
        for order, (selectors, declarations) in enumerate(_rules(text)):
            for selector in selectors.split(","):
                names = _required_names(selector)
                self._index[names[-1] if names else ""].append((order, selector, declarations))

    def __bool__(self) -> bool:
        return bool(self._index)

    def rules_for(self, names: set[str]) -> list[_Rule]:
        """Returns, in order, the rules that may match a page with these classes and ids."""
        found = [entry for name in ("", *names) for entry in self._index.get(name, [])[:MAX_RULES]]
        found.sort(key=lambda entry: entry[:2])
        rules = (_rule(selector.strip(), declarations) for _, selector, declarations in found)
        return [rule for rule in rules if rule.names <= names and _is_supported(rule.selector)]


def element_styles(page: LexborHTMLParser, sheets: Sequence[StyleSheet]) -> dict[int, Declarations]:
    """Returns the winning declarations of each element that has any, by its `mem_id`."""
    rules: list[_Rule] = []
    if any(sheets):
        attributes = set(_NAMES_IN_MARKUP.findall(page.raw_html.decode(errors="replace")))
        names = {name for value in attributes for name in value.lstrip("\"'").split()}
        for sheet in sheets:
            if len(rules) < MAX_RULES:
                rules += sheet.rules_for(names)
    styles: dict[int, Declarations] = {}
    for rule in sorted(rules[:MAX_RULES], key=lambda rule: rule.specificity):
        try:
            nodes = page.css(rule.selector)
        except SelectolaxError:
            continue
        for node in nodes:
            _override(styles, node, rule.declarations)
    for node in page.css("[style]"):
        if declarations := _declarations(node.attrs["style"] or ""):
            _override(styles, node, declarations)
    return styles


def _override(styles: dict[int, Declarations], node: LexborNode, winner: Declarations) -> None:
    current = styles.get(node.mem_id)
    if current is None:
        styles[node.mem_id] = winner
        return
    important = {
        name: value
        for name, value in current.items()
        if f"{name}!" in current and f"{name}!" not in winner
    }
    styles[node.mem_id] = current | winner | important


@functools.lru_cache(maxsize=1024)
def _declarations(block: str) -> Declarations:
    """Parses a block of declarations. An important one also gets a key that ends in "!"."""
    declarations = {}
    for name, value, important in _DECLARATION.findall(block.lower()):
        declarations[name] = symbol_font(value) if name == "font-family" else value.strip()
        if important:
            declarations[f"{name}!"] = ""
    if "font-size" in block and (alignment := _imitated_alignment(block.lower())):
        declarations["vertical-align"] = alignment
    return declarations


def _imitated_alignment(block: str) -> str:
    """Small type that is moved up or down is a script. Returns its `vertical-align`, or ""."""
    if not _has_small_type(block):
        return ""
    if _is_at_top(block):
        return "super"
    offset = _OFFSET.search(block) if "relative" in block else None
    if offset is None:
        return ""
    is_negative, moves_down = bool(offset[2]), offset[1] == "top"
    return offset[3] if is_negative == moves_down else f"-{offset[3]}"


def _rules(text: str) -> Iterator[tuple[str, Declarations]]:
    """Yields the selectors and the declarations of each rule that applies to a screen."""
    open_blocks: list[str] = []
    for content, brace in _UP_TO_BRACE.findall(_COMMENT.sub("", text)):
        if brace == "{":
            open_blocks.append(content.rpartition(";")[2].strip())
        elif brace and open_blocks:
            selectors = open_blocks.pop()
            declarations = _declarations(content)
            if not declarations or selectors.startswith("@") or len(open_blocks) > _MAX_NESTING:
                continue
            conditions = [block for block in open_blocks if not _applies_always(block)]
            if not conditions:
                yield selectors, declarations
            elif declarations.get("display", "none") != "none" and all(map(_is_size, conditions)):
                yield selectors, {SHOWN_ON_SOME_SCREEN: ""}


def is_for_screens(media: str) -> bool:
    """Whether a list of media queries holds on every screen."""
    return not media.strip() or bool(_names_screens(" ".join(media.lower().split())))


def _applies_always(block: str) -> bool:
    if block.startswith("@media"):
        return is_for_screens(block.removeprefix("@media"))
    return block.startswith("@layer")


def _is_size(condition: str) -> bool:
    return condition.startswith("@media") and "width" in condition


def _required_names(selector: str) -> list[str]:
    if "(" in selector or "[" in selector:
        selector = _CONDITION_IN_SELECTOR.sub("", selector)
    return [name.replace("\\", "") for name in _NAME_IN_SELECTOR.findall(selector)]


def _rule(selector: str, declarations: Declarations) -> _Rule:
    classes = selector.count(".") + selector.count("[")
    tags = len(re.findall(r"(?:^|[\s>+])[A-Za-z]", selector))
    specificity = (selector.count("#"), classes, tags)
    return _Rule(specificity, selector, frozenset(_required_names(selector)), declarations)
