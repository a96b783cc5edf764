"""SRT and WebVTT. A cue is a piece of screen time, so its sentence is put together again."""

import html
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

import pysubs2

from labse_jax.formats.documents.flow import is_closed, plain, surely_runs_on
from labse_jax.formats.documents.units import Unit
from labse_jax.formats.spacing import unwrapped

_TIMES = re.compile(r"^[^\w\n]*\d[\d:.,]*[^\w\n]*-->.*", re.MULTILINE)
_COMMENT = re.compile(r"(?<=\n\n)(?:NOTE|STYLE|REGION)\s(?:.+\n?)*")
_MARKUP = re.compile(
    r"<rt>[^<]*|</?[a-zA-Z][^<>]*>|<[\d:.]+>|\{\\[^{}]*\}|[♪♫\u200e\u200f\u202a-\u202e]"
)
_NEW_SPEAKER = re.compile(r"(?:[-–—‐](?!\d)|>>)+\s*")
_SOUND = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|（[^（）]*）")
_ELLIPSIS_AFTER, _ELLIPSIS_BEFORE = re.compile(r"(?:\.\.\.|…)\Z"), re.compile(r"\A(?:\.\.\.|…) ?")
_PAUSE_MS = 3000
# Where fewer cues end in a mark, their maker left the marks out, and a cue is all that there is.
_LEAST_CLOSED = 0.1


class _Speech(NamedTuple):
    text: str
    cue: int
    pause_ms: int
    is_new_speaker: bool


def read(content: bytes, left_out: Counter[str]) -> Iterator[Unit]:
    speeches = list(_speeches(content.decode("utf-8-sig")))
    has_marks = sum(is_closed(speech.text) for speech in speeches) >= _LEAST_CLOSED * len(speeches)
    lines: list[str] = []
    first = 0
    for text, cue, pause_ms, is_new_speaker in speeches:
        before = lines[-1] if lines else ""
        if not before or is_new_speaker or _SOUND.fullmatch(before) or _SOUND.fullmatch(text):
            runs_on = False
        elif _ELLIPSIS_AFTER.search(before):
            rest = _ELLIPSIS_BEFORE.sub("", text)
            if runs_on := bool(rest) and (rest != text or surely_runs_on(before, text)):
                lines[-1], text = _ELLIPSIS_AFTER.sub("", before), rest
        else:
            is_open = not is_closed(before) and pause_ms < _PAUSE_MS
            runs_on = not pause_ms or (has_marks and (is_open or surely_runs_on(before, text)))
        if not runs_on:
            yield Unit(unwrapped(lines), first)
            lines, first = [], cue
        lines.append(text)
    yield Unit(unwrapped(lines), first)


def _speeches(text: str) -> Iterator[_Speech]:
    """Each line of each cue. Only within a cue is the pause 0."""
    text = re.sub(r"\r\n?", "\n", text)
    is_vtt = text.lstrip().startswith("WEBVTT")
    cues = pysubs2.SSAFile.from_string(
        _COMMENT.sub("", text) if is_vtt else text, "vtt" if is_vtt else "srt", keep_html_tags=True
    )
    # The library would take a damaged line of times for speech, and a file of no cues for empty.
    expected = len(_TIMES.findall(text))
    if len(cues) < expected or (text.strip() and not (cues or is_vtt)):
        raise ValueError(
            f"{expected - len(cues):,} cue(s) have times that cannot be read"
            if expected
            else "not subtitles: it has no cue with times"
        )
    # Automatic captions scroll: a cue repeats the last line of the one before.
    scrolls = "<c>" in text
    end, last = 0, ""
    for number, cue in enumerate(cues, 1):
        pause_ms = max(cue.start - end, 1)
        # What follows a blank line in WebVTT is the next cue's name.
        body = cue.text.partition(r"\N\N")[0] if is_vtt else cue.text
        for line in body.split(r"\N"):
            said = plain(html.unescape(_MARKUP.sub("", line.replace(r"\h", " "))))
            dash = _NEW_SPEAKER.match(said)
            said = said[dash.end() :] if dash else said
            if said and not (scrolls and said == last):
                yield _Speech(said, number, pause_ms, bool(dash))
                pause_ms, last = 0, said
        end = cue.end
