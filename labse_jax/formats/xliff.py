"""XLIFF 1.2 and 2, as a stream."""

import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple
from xml.etree.ElementTree import Element

from labse_jax.errors import require
from labse_jax.formats.declared_languages import declared_sides, other_languages
from labse_jax.formats.inline_codes import segment_text
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import Cells, Wanted
from labse_jax.formats.xml_units import XmlUnit, read_units
from labse_jax.languages import UNKNOWN, language_or_none

EXTENSIONS = (".xlf", ".xliff", ".sdlxliff", ".mxliff", ".mqxliff")
UNITS = ("trans-unit", "unit")
# Tools fill the target of such a segment with a copy of the source.
_UNTRANSLATED_STATES = {"new", "needs-translation", "needs-l10n", "initial"}
_CONFIRMED_STATES = {"translated", "signed-off", "final", "reviewed"}
_SUGGESTION = re.compile(r"fuzzy-match|id-match|(mt|tm)-suggestion|leveraged-mt|rejected-.*")
_UNTRANSLATED, _UNCONFIRMED = "untranslated units", "fuzzy or rejected matches"


class _Segment(NamedTuple):
    """`key` tells it from the unit's other segments. `fault` says why its target is no use."""

    key: str
    texts: tuple[str, str]
    languages: tuple[str, str]
    fault: str


def _inherited(unit: XmlUnit, *names: str) -> str:
    """The value of the innermost of these attributes, on the unit or around it."""
    for attributes in (unit.element.attrib, *reversed(unit.ancestors)):
        for name in names:
            if name in attributes:
                return attributes[name]
    return ""


def _languages(unit: XmlUnit, holder: Element) -> tuple[str, str]:
    """Those of the file, unless the source or target has an `xml:lang` of its own."""
    return (
        _own_language(holder, "source") or _inherited(unit, "source-language", "srcLang"),
        _own_language(holder, "target") or _inherited(unit, "target-language", "trgLang"),
    )


def _own_language(holder: Element, name: str) -> str:
    element = holder.find(name)
    return "" if element is None else element.get("xml:lang", "")


def _segments_of_version_1(unit: XmlUnit) -> Iterator[_Segment]:
    """A unit is one segment, unless `<seg-source>` and the target mark several."""
    element = unit.element
    target, languages = element.find("target"), _languages(unit, element)
    fault = _fault_in_version_1(element, Element("target") if target is None else target)
    sources = {x.get("mid", ""): x for x in element.iterfind("seg-source//mrk[@mtype='seg']")}
    targets = {x.get("mid", ""): x for x in element.iterfind("target//mrk[@mtype='seg']")}
    if sources.keys().isdisjoint(targets):
        texts = segment_text(element.find("source")), segment_text(target)
        yield _Segment("", texts, languages, fault)
        return
    trados = {x.get("id", "").replace(" ", "_x0020_"): x for x in element.iterfind("seg-defs/seg")}
    for key, source in sources.items():
        is_draft = key in trados and _is_unconfirmed_in_trados(trados[key])
        texts = segment_text(source), segment_text(targets.get(key))
        yield _Segment(key, texts, languages, _UNCONFIRMED if is_draft else fault)


def _fault_in_version_1(unit: Element, target: Element) -> str:
    state, approved = target.get("state", ""), unit.get("approved")
    if state in _UNTRANSLATED_STATES:
        return _UNTRANSLATED
    if state in _CONFIRMED_STATES or approved == "yes":
        return ""
    # Converters from gettext write a fuzzy entry as the second kind.
    is_suggestion = _SUGGESTION.fullmatch(target.get("state-qualifier", ""))
    if is_suggestion or (state.startswith("needs-review") and approved == "no"):
        return _UNCONFIRMED
    return ""


def _is_unconfirmed_in_trados(definition: Element) -> bool:
    """Rejected by a reviewer, or a draft that no translator has touched and is no exact match."""
    level, origin = definition.get("conf", "Draft"), definition.get("origin", "interactive")
    is_suggestion = origin != "interactive" and definition.get("percent") != "100"
    return level.startswith("Rejected") or (level == "Draft" and is_suggestion)


def _segments_of_version_2(unit: XmlUnit) -> Iterator[_Segment]:
    codes = {x.get("id", ""): x.text or "" for x in unit.element.iterfind("originalData/data")}
    for number, segment in enumerate(unit.element.iterfind("segment")):
        source, target = (segment_text(segment.find(x), codes) for x in ("source", "target"))
        fault = _UNTRANSLATED if segment.get("state") in _UNTRANSLATED_STATES else ""
        yield _Segment(str(number), (source, target), _languages(unit, segment), fault)


def _segments(unit: XmlUnit) -> Iterator[_Segment]:
    is_version_2 = unit.element.tag == "unit"
    return _segments_of_version_2(unit) if is_version_2 else _segments_of_version_1(unit)


def _is_translatable(unit: XmlUnit) -> bool:
    is_header = unit.element.get("restype") == "x-gettext-domain-header"
    return _inherited(unit, "translate") != "no" and not is_header


def read(path: str, wanted: Wanted, reading: Reading) -> Iterator[Cells]:
    """Yields the texts, and then the unit's id. Suggestions and notes are no translations.

    Unnamed languages are those of the first unit.
    """
    languages, left_out = wanted.languages, Counter[str]()
    first_declared, has_languages = None, False
    for number, unit in enumerate(read_units(path, "xliff", UNITS)):
        for segment in _segments(unit):
            first_declared = first_declared or segment.languages
            if UNKNOWN in languages and all(known := [*map(language_or_none, first_declared)]):
                languages = tuple(map(str, known[-len(languages) :]))
            sides = declared_sides(*segment.languages, languages)
            if sides is None:
                left_out["units in other languages"] += 1
                continue
            has_languages = True
            texts = [segment.texts[side] for side in sides]
            if not _is_translatable(unit):
                left_out["units that are not to be translated"] += 1
            elif not all(map(str.strip, texts)):
                left_out[_UNTRANSLATED] += 1
            elif segment.fault and 1 in sides:
                left_out[segment.fault] += 1
            else:
                tags = tuple(segment.languages[side] for side in sides)
                cells = [*texts, unit.element.get("id", "")]
                yield Cells(unit.line, cells, ("id",), tags, number, segment.key)
    require(first_declared, f"{path}: holds no unit")
    if first_declared and not has_languages:
        raise other_languages(path, *first_declared, languages)
    reading.leave_out(path, left_out)
