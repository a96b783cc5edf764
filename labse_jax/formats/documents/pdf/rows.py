"""Clusters to rows: what stands on one baseline, from left to right.

Programs draw a row in any order: by font, by direction, or with its superscripts last. So the
order of drawing only proposes pieces of rows, and positions decide the rest.
"""

import bisect
import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import regex

from labse_jax.formats.documents.pdf.records import Glyph

# In ems. Superscripts rise by up to 0.45, and lines are at least 0.9 apart.
_MAX_SHIFT = 0.55
# In ems. Smaller differences between baselines are rounding, or the slope of a scanned line.
_SAME_BASELINE = 0.15
# Superscripts have at least 0.58 of the size of their line. Ruby has half, a drop cap twice.
_MAX_SIZE_RATIO = 1.8
# In ems: the height of a capital letter, in most fonts.
_CAP_HEIGHT = 0.7
# In ems. Pieces of a row that were drawn apart touch, and columns do not.
_TOUCHING = 0.5
# In ems: how far above the baseline a long word begins in the Nastaliq style of Urdu.
_MAX_NASTALIQ_RISE = 1.5
# The longest superscript or subscript that is looked for apart from its row, in glyphs.
_MAX_SCRIPT = 8
# How many rows of a similar height are tried. It keeps a page of scattered labels fast.
_MAX_CANDIDATES = 50

_is_arabic = regex.compile(r"\p{Arabic}").match
_has_arabic = regex.compile(r"\p{Arabic}").search
_has_ideograph = regex.compile(r"\p{Han}").search
# Kana, Bopomofo, or Pinyin with its tone marks.
_is_pronunciation = regex.compile(
    r"[\p{Hiragana}\p{Katakana}\p{Bopomofo}ー・ˊˇˋ˙﹅﹆\s]+"
    r"|(?=.*[āáǎàēéěèīíǐìōóǒòūúǔùǖǘǚǜ])[\p{Latin}\s]+"
).fullmatch
_is_initial = regex.compile(r"[\p{Pi}\p{Ps}\"'„¿¡]?\p{Lu}\p{M}*['’]?\s?").fullmatch


@dataclass(slots=True, eq=False)
class _Run:
    """Glyphs that share a baseline. `size` and `baseline` are those of the largest."""

    glyphs: list[Glyph]
    size: float
    baseline: float
    left: float
    right: float

    @property
    def text(self) -> str:
        return "".join(glyph.text for glyph in self.glyphs)


def rows(clusters: list[Glyph], left_out: Counter[str]) -> list[list[Glyph]]:
    """Groups the clusters of one page and direction, without ruby annotations."""
    runs = _runs(clusters)
    annotations = _ruby(runs)
    if annotations:
        left_out["ruby annotations"] += len(annotations)
        for annotation, base in annotations.items():
            if base:
                base.glyphs.extend(_room_for(annotation, base))
        runs = _runs([glyph for run in runs if run not in annotations for glyph in run.glyphs])
    runs = _merged(_with_drop_caps_joined(runs))
    return [layer for run in runs for layer in _layers(run.glyphs)]


def _runs(clusters: list[Glyph]) -> list[_Run]:
    """Cuts the order of drawing wherever it leaves a baseline."""
    runs: list[_Run] = []
    for glyph in clusters:
        size = glyph.style.size
        if not runs or not _continues(runs[-1], glyph):
            runs.append(_Run([glyph], size, glyph.baseline, glyph.left, glyph.right))
            continue
        run = runs[-1]
        run.glyphs.append(glyph)
        if glyph.left < run.left:
            run.left = glyph.left
        if glyph.right > run.right:
            run.right = glyph.right
        if size > run.size and not glyph.text.isspace():
            run.size, run.baseline = size, glyph.baseline
        elif size == run.size and abs(glyph.baseline - run.baseline) < _SAME_BASELINE * size:
            run.baseline = glyph.baseline
    return runs


def _continues(run: _Run, glyph: Glyph) -> bool:
    size, previous = glyph.style.size, run.glyphs[-1]
    if glyph.style.tag is not previous.style.tag and _are_different_layers(glyph, previous):
        return False
    larger = size
    if size != run.size and not glyph.text.isspace():
        larger = max(size, run.size)
        if larger > _MAX_SIZE_RATIO * min(size, run.size):
            return False
    if abs(glyph.baseline - run.baseline) <= _MAX_SHIFT * larger:
        return True
    # A word in the Nastaliq style slopes down to the baseline, from far above it.
    return (
        bool(_is_arabic(glyph.text or previous.text))
        and glyph.baseline < run.baseline
        and abs(glyph.baseline - previous.baseline) < size
        and abs(glyph.left - previous.right) < _TOUCHING * size
    )


def _are_different_layers(one: Glyph, other: Glyph) -> bool:
    first, second = one.style.tag, other.style.tag
    return first.is_ruby != second.is_ruby or first.is_artifact != second.is_artifact


def _ruby(runs: list[_Run]) -> dict[_Run, _Run | None]:
    """Runs that are tagged as ruby, or spell a reading in small type just above ideographs.

    Returns:
        For each, the run that it annotates, if that was found.
    """
    annotations: dict[_Run, _Run | None] = {
        run: None for run in runs if run.glyphs[0].style.tag.is_ruby
    }
    bases = sorted((run for run in runs if _has_ideograph(run.text)), key=_baseline)
    for run in runs:
        if not bases or not _is_pronunciation(run.text):
            continue
        for base in _between(bases, run.baseline, run.baseline + 4 * run.size):
            if (
                run.size < 0.7 * base.size
                and 0.6 < (base.baseline - run.baseline) / base.size < 1.5
                and _gap(run, base) < 0
            ):
                annotations[run] = base
    return annotations


def _room_for(annotation: _Run, base: _Run) -> list[Glyph]:
    """Glyphs without text under an annotation. A long one leaves gaps that are no spaces."""
    model = base.glyphs[-1]
    margin = annotation.size / 2
    return [
        Glyph("", x.left - margin, x.right + margin, base.baseline, model.style, model.order)
        for x in annotation.glyphs
    ]


def _with_drop_caps_joined(runs: list[_Run]) -> list[_Run]:
    """Moves a large initial to the start of the highest line that stands beside it."""
    by_height = sorted(runs, key=_baseline)
    initials = set()
    for run in runs:
        if len(run.glyphs) > 3 or not _is_initial(run.text):
            continue
        beside = [
            line
            for line in _between(by_height, run.baseline - _CAP_HEIGHT * run.size, run.baseline + 1)
            if run.size > _MAX_SIZE_RATIO * line.size
            and -line.size < line.left - run.right < 1.5 * line.size
        ]
        if not beside:
            continue
        line = beside[0]
        first = min(line.glyphs, key=lambda glyph: glyph.left)
        width = (first.left - run.left) / len(run.glyphs)
        for index, glyph in enumerate(run.glyphs):
            left = run.left + index * width
            line.glyphs.append(
                Glyph(glyph.text, left, left + width, first.baseline, first.style, first.order)
            )
        line.left = run.left
        initials.add(run)
    return [run for run in runs if run not in initials]


def _merged(runs: list[_Run]) -> list[_Run]:
    """Joins each run to an earlier one that it touches on the same line."""
    merged: list[_Run] = []
    for run in runs:
        reach = 2 * run.size
        nearby = _between(merged, run.baseline - reach, run.baseline + reach)
        for row in [row for row in nearby if _are_one_row(row, run)]:
            merged.remove(row)
            main = max(row, run, key=lambda part: len(part.glyphs))
            run = _Run(
                row.glyphs + run.glyphs,
                main.size,
                main.baseline,
                min(row.left, run.left),
                max(row.right, run.right),
            )
        bisect.insort(merged, run, key=_baseline)
    return merged


def _are_one_row(one: _Run, other: _Run) -> bool:
    smaller, larger = sorted((one, other), key=lambda run: run.size)
    if _gap(one, other) > _TOUCHING * larger.size:
        return False
    if _are_different_layers(one.glyphs[0], other.glyphs[0]) and one.size != other.size:
        return False
    shift = abs(one.baseline - other.baseline)
    if shift <= _SAME_BASELINE * smaller.size:
        return True
    if smaller.size < larger.size and len(smaller.glyphs) <= _MAX_SCRIPT:
        return shift <= _MAX_SHIFT * larger.size
    return (
        shift <= _MAX_NASTALIQ_RISE * smaller.size
        and _gap(one, other) > -_TOUCHING * larger.size
        and bool(_has_arabic(one.text) or _has_arabic(other.text))
    )


def _layers(glyphs: list[Glyph]) -> Iterator[list[Glyph]]:
    """Sorts a row. Text that is printed twice is kept once, and overlaid texts are kept apart."""
    row: list[Glyph] = []
    collisions = 0
    for glyph in sorted(glyphs, key=lambda glyph: glyph.left + glyph.right):
        if row and glyph.left < row[-1].right and _covers(row[-1], glyph):
            if glyph.text == row[-1].text:
                continue
            if glyph.text.isalnum() and row[-1].text.strip() and not _is_arabic(glyph.text):
                collisions += 1
        row.append(glyph)
    # Kerning makes a collision now and then. An overlay makes one at nearly every letter.
    if collisions < max(3, len(row) / 10):
        yield row
        return
    starts = [
        index
        for index, (before, glyph) in enumerate(itertools.pairwise(glyphs), 1)
        if glyph.left < before.left - glyph.style.size
    ]
    for start, end in itertools.pairwise([0, *starts, len(glyphs)]):
        yield sorted(glyphs[start:end], key=lambda glyph: glyph.centre)


def _covers(one: Glyph, other: Glyph) -> bool:
    overlap = min(one.right, other.right) - max(one.left, other.left)
    return overlap > 0.6 * min(one.right - one.left, other.right - other.left) > 0


def _between(by_height: list[_Run], top: float, bottom: float) -> list[_Run]:
    start = bisect.bisect_left(by_height, top, key=_baseline)
    end = bisect.bisect_right(by_height, bottom, key=_baseline)
    return by_height[start : min(end, start + _MAX_CANDIDATES)]


def _baseline(run: _Run) -> float:
    return run.baseline


def _gap(one: _Run, other: _Run) -> float:
    """The horizontal distance, which is negative if they overlap."""
    return max(one.left, other.left) - min(one.right, other.right)
