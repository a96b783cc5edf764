"""Parses SubRip (SRT) and WebVTT files into cues, without losing a line that looks like syntax."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from labse_jax.formats.documents import labels
from labse_jax.formats.documents.flow import plain
from labse_jax.formats.documents.runs import PLAIN, Formatting, Position, Runs

_TIME = r"(?:(\d{1,4}): ?)?(\d{1,2}): ?(\d{1,2})(?:[.,:](\d{1,3})\d*)?"
_TIMING = re.compile(rf"\W{{0,9}}{_TIME}\s*[-–—]+ ?>\s*{_TIME}(?![\w:.,])")
_is_damaged_timing = re.compile(r"\W{0,9}\d\w*:[\w:.,]*\s*-->|\s*-->\s*\d+:\d\d:\d\d").match
_is_note = re.compile(r"NOTE(?:\s|\Z)").match
_is_settings = re.compile(r"(?:STYLE|REGION)\s*\Z").match
# Only the tags that players know, so that "if a<b and c>d" stays as it is.
_MARKUP = re.compile(
    r"<(?P<end>/?)(?P<tag>[ibusc]|em|strong|su[bp]|ruby|r[tp]|v|lang|font|span)(?:\.[^\s<>]*)?>"
    r"|<v(?:\.[^\s<>]*)?[ \t](?P<voice>[^<>]*)>"
    r"|<(?:font|span)\s[^<>=]*=[^<>]*>|<lang [\w-]+>|<[\d:]+\.\d+>|\{\\[^{}]*\}|\{y:[ibu]\}"
    r"|\{/?[ibu]\}|(?P<break><br ?/?>|\n)",
    re.IGNORECASE,
)
_ENTITY = re.compile(r"&#?\w+;")
_DIRECTION_MARKS = re.compile("[\u200e\u200f\u202a-\u202e]")
_has_markup = re.compile("[<{&\u200e\u200f\u202a-\u202e\uf020-\uf0ff]").search
_POSITIONS = {"sup": Position.RAISED, "sub": Position.LOWERED}
# Files converted from SubStation keep its \N for a line break and \h for a space.
_has_substation_codes = re.compile(r"\{\\|\\N[^a-z]|\\h[^a-z]").search
_WORD_WITH_BACKSLASH = re.compile(r"(?<!\S)[^\s\\]*+\\\S*")
_is_path = re.compile(r"\b[A-Za-z]:\\|\\[^Nh]").search


class Line(NamedTuple):
    """A line on the screen. `voice` is the speaker that WebVTT's <v> tag names, if any."""

    text: str
    voice: str = ""


class Cue(NamedTuple):
    start_ms: int
    end_ms: int
    lines: list[Line]


def parse_cues(text: str, left_out: Counter[str]) -> list[Cue]:
    """Returns the cues in the file's order, without their numbers and markup.

    Raises:
        ValueError: If a cue's times are damaged, or the text is no subtitle file.
    """
    lines = re.split(r"\r{0,2}\n|\r", text)
    is_vtt = text.lstrip().startswith("WEBVTT")
    timings = list(_timings(lines))
    if not timings and not is_vtt and text.strip():
        raise ValueError("is no subtitle file: it has no cue with times")
    has_codes = bool(_has_substation_codes(text))
    cues = []
    first = timings[0][0] if timings else len(lines)
    preamble, number = _split_off_identifier(["", *lines[:first]], None, is_vtt)
    if is_vtt:
        left_out.update(labels.COMMENTS for line in preamble if _is_note(line))
    elif any(line.strip() for line in preamble):
        left_out[labels.COMMENTS] += 1
    for position, (index, timing) in enumerate(timings, 1):
        if position < len(timings):
            between = lines[index + 1 : timings[position][0]]
            body, number = _split_off_identifier(between, number, is_vtt)
        else:
            body = lines[index + 1 :]
        markup = "\n".join(_without_notes(body, left_out) if is_vtt else body)
        if has_codes and "\\" in markup:
            markup = _WORD_WITH_BACKSLASH.sub(_without_substation_codes, markup)
        start, end = _milliseconds(*timing.groups()[:4]), _milliseconds(*timing.groups()[4:])
        cues.append(Cue(start, end, _shown_lines(markup, is_vtt, left_out)))
    return cues


def _timings(lines: list[str]) -> Iterator[tuple[int, re.Match[str]]]:
    for index, line in enumerate(lines):
        if ">" not in line:
            continue
        if timing := _TIMING.match(line):
            yield index, timing
        elif _is_damaged_timing(line):
            raise ValueError(f"line {index + 1} has times that cannot be read")


def _milliseconds(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> int:
    whole_seconds = (int(hours or 0) * 60 + int(minutes)) * 60 + int(seconds)
    return whole_seconds * 1000 + int((fraction or "").ljust(3, "0"))


def _split_off_identifier(
    lines: list[str], last_number: int | None, is_vtt: bool
) -> tuple[list[str], int | None]:
    """Splits the lines between two timings into a cue's text and the next cue's number.

    A number or, in WebVTT, a name stands between a blank line and the timing. In a file with too
    few blank lines or too many, a number is known by following on from `last_number`.
    """
    filled = [index for index, line in enumerate(lines) if line.strip()]
    if not filled:
        return lines, None
    last = filled[-1]
    candidate = plain(lines[last])
    number = int(candidate) if candidate.isdecimal() and len(candidate) < 10 else None
    follows_blank = last > 0 and not lines[last - 1].strip()
    touches_timing = last == len(lines) - 1
    if number is None:
        is_identifier = is_vtt and follows_blank and touches_timing
    else:
        is_next = last_number is not None and number == last_number + 1
        is_identifier = is_next or (follows_blank and (touches_timing or len(filled) == 1))
    return (lines[:last], number) if is_identifier else (lines, None)


def _without_notes(lines: list[str], left_out: Counter[str]) -> Iterator[str]:
    """WebVTT has comments and settings in blocks of their own, between the cues."""
    follows_blank = is_skipped = False
    for line in lines:
        if follows_blank:
            is_skipped = bool(_is_note(line) or _is_settings(line))
            if _is_note(line):
                left_out[labels.COMMENTS] += 1
        follows_blank = not line.strip()
        if not is_skipped:
            yield line


def _without_substation_codes(word: re.Match[str]) -> str:
    if _is_path(_MARKUP.sub("", word[0])):
        return word[0]
    return word[0].replace("\\N", "\n").replace("\\h", " ")


def _shown_lines(markup: str, is_vtt: bool, left_out: Counter[str]) -> list[Line]:
    """Interprets a cue's tags. Another voice starts another line."""
    if not _has_markup(markup):
        return [Line(shown) for line in markup.split("\n") if (shown := plain(line))]
    lines: list[Line] = []
    runs = Runs(left_out)
    voice, formatting, is_reading, start = "", PLAIN, False, 0
    markup += "\n"
    for code in _MARKUP.finditer(markup):
        text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), markup[start : code.start()])
        if is_reading:
            runs.leave_out(text, labels.RUBY)
        else:
            runs.add(text, formatting)
        start = code.end()
        tag = (code["tag"] or "").lower()
        if code["voice"] and not is_vtt and text[-1:].isalnum():
            runs.add(code[0], formatting)
        elif code["break"] or code["voice"]:
            if shown := plain(_DIRECTION_MARKS.sub("", runs.take())):
                lines.append(Line(shown, voice))
            voice = code["voice"] or voice
        elif tag in ("rt", "rp", "ruby"):
            is_reading = tag != "ruby" and not code["end"]
        elif tag in _POSITIONS:
            formatting = PLAIN if code["end"] else Formatting(position=_POSITIONS[tag])
    return lines
