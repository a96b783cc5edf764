"""Copies the kept or the rejected units of XLIFF, parting a unit whose segments are of both."""

import re
from collections.abc import Hashable, Iterator
from xml.sax.saxutils import escape, unescape

from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import Decision, RowCopier, Wanted
from labse_jax.formats.xliff import UNITS
from labse_jax.formats.xml_copies import Token, UnitCopier, children, prefix_of, whole_element
from labse_jax.formats.xml_units import read_units

_SEGMENT_MARK = re.compile(r"""\smtype\s*=\s*["']seg["']""")


def _without_segments(unit: list[Token], keys: set[str]) -> list[Token]:
    """Version 2 loses those segments. Version 1 marks them in one target, and has them emptied."""
    result, number = [unit[0]], 0
    for child in children(unit):
        if child[0].name == "segment":
            if str(number) not in keys:
                result += child
            number += 1
        elif child[0].name == "target":
            result += _with_empty_marks(child, keys)
        else:
            result += child
    return [*result, unit[-1]]


def _count_segments(unit: list[Token]) -> int:
    count = 0
    for child in children(unit):
        if child[0].name == "segment":
            count += 1
        elif child[0].name == "seg-source":
            count += sum(1 for token in child if token.name and _SEGMENT_MARK.search(token.text))
    return count


def _with_empty_marks(target: list[Token], keys: set[str]) -> Iterator[Token]:
    tokens = iter(target)
    for token in tokens:
        yield token
        if token.kind == "start" and _SEGMENT_MARK.search(token.text):
            key = re.search(r"""\smid\s*=\s*(["'])(.*?)\1""", token.text)
            if key and unescape(key[2]) in keys:
                yield whole_element(token, tokens)[-1]


def _with_note(unit: list[Token], text: str) -> list[Token]:
    """Adds a note where each version's schema has its place."""
    prefix, parts = prefix_of(unit[0]), list(children(unit))
    names = [part[0].name for part in parts]
    attribute = "category" if unit[0].name == "unit" else "from"
    note = f'<{prefix}note {attribute}="labse-jax">{escape(text)}</{prefix}note>'
    if unit[0].name == "trans-unit":
        parts[names.index("target")].append(Token(note))
    elif "notes" in names:
        parts[names.index("notes")].insert(-1, Token(note))
    else:
        first = min(names.index(x) for x in ("originalData", "segment", "ignorable") if x in names)
        parts[first].insert(0, Token(f"<{prefix}notes>{note}</{prefix}notes>"))
    return [unit[0], *(token for part in parts for token in part), unit[-1]]


def _if_kept(unit: list[Token], decisions: list[Decision]) -> list[Token]:
    """What was not judged, such as an untranslated unit, stays in the file."""
    rejected = {decision.segment for decision in decisions if decision.reason}
    if not rejected:
        return unit
    if "" in rejected or len(rejected) >= _count_segments(unit):
        return []
    return _without_segments(unit, rejected)


def _if_rejected(unit: list[Token], decisions: list[Decision]) -> list[Token]:
    reasons = [decision.reason for decision in decisions if decision.reason]
    if not reasons:
        return []
    kept = {decision.segment for decision in decisions if not decision.reason}
    return _with_note(_without_segments(unit, kept), "; ".join(reasons))


def _layout(path: str, wanted: Wanted, reading: Reading) -> Hashable:
    """Files can be joined if their roots agree in version, namespaces and languages."""
    first = next(read_units(path, "xliff", UNITS), None)
    return frozenset(first.ancestors[0].items() if first else ())


COPIER = RowCopier(
    _layout, UnitCopier("xliff", UNITS, _if_kept), UnitCopier("xliff", UNITS, _if_rejected)
)
