"""Visual order to logical order: the inverse of the Unicode Bidirectional Algorithm (UAX #9).

A PDF holds a line as it is seen, from left to right. The forward algorithm is not its own
inverse, since a number takes its direction from the letter that precedes it logically, which may
stand on either side. So the runs that go against the line's base direction are found here in
the visual order, by the same classes and rules, and then put back. Clusters are never reversed
inside, which keeps ligatures and vowel marks right.
"""

import functools
import re
import unicodedata
from collections.abc import Sequence

import regex
from fontTools.unicodedata import mirrored

_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
# One letter for each bidirectional class, so that the rules can be regular expressions.
_CLASS_LETTERS = {
    "L": "L",  # A left-to-right letter.
    "R": "R",  # A right-to-left letter.
    "AL": "A",  # An Arabic letter.
    "EN": "1",  # A European or Persian digit.
    "AN": "9",  # An Arabic digit.
    "ES": "+",  # A plus or minus sign.
    "ET": "%",  # A currency, percent or degree sign.
    "CS": ",",  # A separator inside numbers.
    "WS": " ",
}
# Rules W4 and W5: signs and separators that are part of a number.
_EUROPEAN_NUMBER = r"%*1+(?:[+,]1+)*%*"
_ARABIC_NUMBER = r"[19]+(?:,[19]+)*"
# Rules W7 and N1: a left-to-right run extends to its last letter or European number.
# It stops at a comma or a bracket that has its space on the wrong side, which shows that an
# invisible direction mark stood there.
_LEFT_TO_RIGHT_RUN = re.compile(r"L(?:(?:(?! [,)]L|\( )[^RA9])*(?:L|1%*))?")
# In right-to-left text, "5 mg" and "mg 5" are printed alike. A name comes before its number, as in
# "Windows 10", and a unit after it.
_UNIT_AND_NUMBER = re.compile(
    r"([CF](?=°)|[kcmµμ]?[mgl][²³]?|m[LAh]|[kMGT](?:B|Wh?|Hz)|Hz|km/h|Nm|dB|rpm)°? [\d.,–-]+"
)
# Word may print the space after a Latin word on its far side, so that it touches the next word.
_MISPLACED_SPACE = re.compile(r"[RA]L[^RA]* ")
_NUMBER_AFTER_ARABIC = re.compile(_ARABIC_NUMBER)
_NUMBER_ELSEWHERE = re.compile(rf"{_EUROPEAN_NUMBER}|9+(?:,9+)*")
_RIGHT_TO_LEFT_LETTER = re.compile(r"[RA]")
_RIGHT_TO_LEFT_RUN = re.compile(r"[RA9](?:[^L]*[RA9])?")


def has_right_to_left(text: str) -> bool:
    return not text.isascii() and bool(_RIGHT_TO_LEFT.search(text))


def logical_order(
    visual: Sequence[str], is_right_to_left: bool, preceding: str, names_shapes: bool
) -> list[str]:
    """Returns the clusters of a line in the order in which they are read.

    Args:
        visual: The clusters from left to right.
        is_right_to_left: The base direction of the paragraph.
        preceding: The paragraph's text before this line. Its last letter decides how a number at
            the start of the line was laid out.
        names_shapes: Whether the PDF names a mirrored bracket by its shape, so that an opening
            bracket in right-to-left text is called ")".
    """
    classes = "".join(map(_class_of, visual))
    if is_right_to_left:
        return _reversed(visual, classes, _last_letter_class(preceding), names_shapes)
    clusters = list(visual)
    for run in _RIGHT_TO_LEFT_RUN.finditer(classes):
        start, end = _with_paired_brackets(classes, *run.span())
        clusters[start:end] = _reversed(visual[start:end], classes[start:end], "L", names_shapes)
    return clusters


def _reversed(visual: Sequence[str], classes: str, preceding: str, names_shapes: bool) -> list[str]:
    """Reads right-to-left text, in which Latin words and numbers keep their order."""
    keeps_order = _left_to_right_positions(visual, classes, preceding)
    clusters: list[str] = []
    end = len(visual)
    while end > 0:
        start = end - 1
        if keeps_order[start]:
            while start > 0 and keeps_order[start - 1]:
                start -= 1
            clusters.extend(visual[start:end])
            if _MISPLACED_SPACE.fullmatch(classes, max(start - 1, 0), end + 1):
                clusters.append(" ")
        elif names_shapes:
            clusters.append(_mirror_image(visual[start]))
        else:
            clusters.append(visual[start])
        end = start
    return clusters


def _left_to_right_positions(visual: Sequence[str], classes: str, preceding: str) -> list[bool]:
    """For each cluster of right-to-left text, whether it is at embedding level 2."""
    spans = []
    for run in _LEFT_TO_RIGHT_RUN.finditer(classes):
        start, end = run.span()
        unit = _UNIT_AND_NUMBER.fullmatch("".join(visual[start:end]))
        if unit:
            end = start + len(unit[1])
        spans.append(_with_closing_bracket(classes, start, end))
    for stretch in re.finditer(r"[^LRA]+", classes):
        # Rule W2: digits after an Arabic letter are Arabic numbers, which take no signs. The
        # letter before them in logical order is the next right-to-left one to their right.
        letter = _RIGHT_TO_LEFT_LETTER.search(classes, stretch.end())
        context = letter[0] if letter else preceding
        pattern = _NUMBER_AFTER_ARABIC if context == "A" else _NUMBER_ELSEWHERE
        spans.extend(number.span() for number in pattern.finditer(classes, *stretch.span()))
    positions = [False] * len(classes)
    for start, end in spans:
        positions[start:end] = [True] * (end - start)
    return positions


def _with_closing_bracket(classes: str, start: int, end: int) -> tuple[int, int]:
    """Rule N0: a bracket that opens inside a left-to-right run also closes inside it."""
    run = classes[start:end]
    if run.count("(") > run.count(")"):
        closing = re.match(r"[^LRA9(]*?\)", classes[end:])
        if closing:
            return start, end + closing.end()
    return start, end


def _with_paired_brackets(classes: str, start: int, end: int) -> tuple[int, int]:
    """Rule N0 for a right-to-left run, whose last bracket stands at its left end."""
    brackets = classes.count("(", start, end) + classes.count(")", start, end)
    if brackets % 2 and start > 0 and classes[start - 1] in "()":
        return start - 1, end
    return start, end


@functools.lru_cache(maxsize=1 << 14)
def _class_of(cluster: str) -> str:
    """The letter for a cluster's class. Brackets are "(" and ")", and other neutrals "."."""
    letters = [_CLASS_LETTERS.get(unicodedata.bidirectional(x), ".") for x in cluster]
    for letter in letters:
        if letter in "LRA19":
            return letter
    if unicodedata.mirrored(cluster[0]):
        return {"Ps": "(", "Pe": ")"}.get(unicodedata.category(cluster[0]), letters[0])
    return letters[0]


def _last_letter_class(text: str) -> str:
    return next((x for x in map(_class_of, reversed(text)) if x in "LRA"), "R")


def _mirror_image(cluster: str) -> str:
    image = mirrored(ord(cluster)) if len(cluster) == 1 else None
    return chr(image) if image else cluster
