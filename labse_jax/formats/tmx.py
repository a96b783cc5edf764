"""Translation memories in TMX, as a stream."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import IO
from xml.etree.ElementTree import Element
from xml.sax.saxutils import escape, quoteattr

from labse_jax import __version__
from labse_jax.errors import require
from labse_jax.formats.inline_codes import segment_text
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import (
    Cells,
    Decision,
    OutputColumns,
    PairWriter,
    RowCopier,
    ScoredPair,
    Wanted,
)
from labse_jax.formats.xml_copies import Token, UnitCopier, prefix_of
from labse_jax.formats.xml_units import read_units
from labse_jax.languages import UNKNOWN, language_or_none, region_of, tag_of

# What a written memory has before and after its units.
START = (
    '<?xml version="1.0" encoding="UTF-8"?>\n<tmx version="1.4">\n'
    f'<header creationtool="labse-jax" creationtoolversion="{__version__}" segtype="sentence" '
    'o-tmf="labse-jax" adminlang="en" srclang="*all*" datatype="plaintext"/>\n<body>\n'
)
END = "</body>\n</tmx>\n"
_NOT_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def _variants(path: str) -> Iterator[tuple[int, str, str, dict[str, Element | None]]]:
    """Each unit's line, id and source tag, and its `<seg>` by lower-case language tag."""
    usual_source = ""
    for line, element, _ in read_units(path, "tmx", ("header", "tu")):
        source_tag = element.get("srclang", usual_source).lower()
        if element.tag == "header":
            usual_source = source_tag
            continue
        segments: dict[str, Element | None] = {}
        for variant in element.iterfind("tuv"):
            # TMX 1.1 has `lang`. Of two variants with one tag, the first counts.
            tag = variant.get("xml:lang", variant.get("lang", "")).strip().lower()
            segments.setdefault(tag, variant.find("seg"))
        yield line, element.get("tuid", ""), source_tag, segments


def read(path: str, wanted: Wanted, reading: Reading) -> Iterator[Cells]:
    """Yields the texts, and then the unit's id. Unnamed languages are those of the first unit."""
    tags, seen = wanted.tags or wanted.languages, set[str]()
    used = lacking = 0
    for number, (line, unit_id, source_tag, segments) in enumerate(_variants(path)):
        seen.update(segments)
        if UNKNOWN in tags and len(segments) >= len(tags):
            require(
                len(segments) == len(tags),
                f"{path}, line {line}: has the languages {', '.join(segments)}; "
                f"name yours, as {'-'.join(('en', 'de')[: len(tags)])}=FILE",
            )
            tags = tuple(sorted(segments, key=lambda tag: tag != source_tag))
            # Regions tell the sides apart only within one language.
            languages = tuple(language_or_none(tag) or tag for tag in tags)
            tags = languages if len(set(languages)) == len(tags) else tags
        if chosen := _choose(segments, source_tag, tags):
            used += 1
            texts = [segment_text(segments[tag]) for tag in chosen]
            yield Cells(line, [*texts, unit_id], ("id",), tags, number)
        else:
            lacking += 1
    asked = " and ".join(tags)
    require(
        used or not lacking,
        f"{path}: no unit has {asked}; its languages are {', '.join(sorted(seen)) or 'not named'}",
    )
    reading.leave_out(path, +Counter({f"units without {asked}": lacking}))


def _choose(segments: Mapping[str, object], source_tag: str, tags: tuple[str, ...]) -> list[str]:
    """The variant for each tag: its own region, else none, else any if it names no region."""
    chosen: dict[int, str] = {}
    for side in sorted(range(len(tags)), key=lambda side: not region_of(tags[side])):
        language, region = language_or_none(tags[side]) or tags[side], region_of(tags[side])
        fitting = [
            (region_of(tag) != region, tag != source_tag, tag)
            for tag in segments
            if (language_or_none(tag) or tag) == language
            and (not region or region_of(tag) in (region, None))
            and tag not in chosen.values()
        ]
        if not fitting:
            return []
        chosen[side] = min(fitting)[-1]
    return [chosen[side] for side in range(len(tags))]


def _escaped(text: str) -> str:
    # A parser would turn a literal CR into LF.
    return escape(text, {"\r": "&#13;"})


def property_type(column: str) -> str:
    """Names the property that holds a further column, such as `x-confidence`."""
    return "x-" + re.sub(r"[\W_]+", "-", column)


def _write(file: IO[bytes], pairs: Iterable[ScoredPair], columns: OutputColumns) -> None:
    """Writes a unit for each pair. The report's editor, in `pages.js`, exports the same form."""
    types = [quoteattr(property_type(name)) for name in OutputColumns(columns.others).names[3:]]
    file.write(START.encode())
    for pair in pairs:
        tags = list(map(tag_of, pair.languages))
        lines = [f'<tu srclang="{tags[0]}">', f'  <prop type="x-score">{pair.score:.6f}</prop>']
        for name, cell in zip(types, pair.others, strict=False):
            if cell:
                lines.append(f"  <prop type={name}>{_escaped(cell)}</prop>")
        for tag, text in zip(tags, (pair.source, pair.target), strict=True):
            lines.append(f'  <tuv xml:lang="{tag}"><seg>{_escaped(text)}</seg></tuv>')
        file.write("\n".join([*lines, "</tu>\n"]).encode())
    file.write(END.encode())


def _if_kept(unit: list[Token], decisions: list[Decision]) -> list[Token]:
    """A unit without the two languages was not judged, and stays in the memory."""
    return [] if any(decision.reason for decision in decisions) else unit


def _if_rejected(unit: list[Token], decisions: list[Decision]) -> list[Token]:
    if not any(decision.reason for decision in decisions):
        return []
    tag = f"{prefix_of(unit[0])}prop"
    reason = f'<{tag} type="x-reason">{_escaped(decisions[0].reason)}</{tag}>'
    return [unit[0], Token(reason), *unit[1:]]


WRITER = PairWriter(_write, _NOT_XML, "A character that XML forbids", is_memory=True)
# Any memories can be joined, under the first one's header.
COPIER = RowCopier(
    lambda path, wanted, reading: "tmx",
    UnitCopier("body", ("tu",), _if_kept),
    UnitCopier("body", ("tu",), _if_rejected),
)
