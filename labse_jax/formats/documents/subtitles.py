"""SRT and WebVTT. A cue is a piece of screen time, so its sentence is put together again."""

import re
from collections import Counter
from collections.abc import Iterator

from labse_jax.formats.documents.cues import parse_cues
from labse_jax.formats.documents.flow import is_closed, surely_runs_on
from labse_jax.formats.documents.rolling_captions import without_repeats
from labse_jax.formats.documents.speech import is_punctuated, speeches
from labse_jax.formats.documents.units import Unit
from labse_jax.formats.spacing import unwrapped

# Subtitlers mark a sentence that runs on into the next cue with dots or a dash.
_TRAILING_MARK = re.compile(r"(?:\.\.\.|…| [-–])\Z")
_LEADING_MARK = re.compile(r"\A(?:\.\.\.|…) ?")
_is_interjection = re.compile(r"(?:[AEOU]h+|[EHMU]m+|Hm+|Mh?m+|Shh+|Psst)\.").fullmatch
# After a longer silence, an unfinished sentence was abandoned, or was a sign on the screen.
_MAX_PAUSE_MS = 3000


def read(content: bytes, left_out: Counter[str]) -> Iterator[Unit]:
    cues = list(without_repeats(parse_cues(content.decode("utf-8-sig"), left_out), left_out))
    has_marks = is_punctuated(cues)
    lines: list[str] = []
    first_cue = last_cue = 0
    for text, cue, starts_turn in speeches(cues, has_marks, left_out):
        if not lines or starts_turn:
            runs_on = False
        elif _TRAILING_MARK.search(lines[-1]):
            rest = _LEADING_MARK.sub("", text)
            runs_on = bool(rest) and (rest != text or surely_runs_on(lines[-1], text))
            if runs_on and cue != last_cue:
                lines[-1], text = _TRAILING_MARK.sub("", lines[-1]), rest
        # On its own, "Oh." or "Hm." is a sentence, though it looks like "Mr."
        elif _is_interjection(lines[-1]):
            runs_on = False
        elif cue == last_cue:
            runs_on = True
        else:
            pause_ms = cues[cue].start_ms - cues[last_cue].end_ms
            is_open = not is_closed(lines[-1]) and pause_ms < _MAX_PAUSE_MS
            # Without punctuation, the cue is the only sign of where a sentence ends.
            runs_on = has_marks and (is_open or surely_runs_on(lines[-1], text))
        if lines and not runs_on:
            yield Unit(unwrapped(lines), first_cue + 1)
        if not runs_on:
            lines, first_cue = [], cue
        lines.append(text)
        last_cue = cue
    if lines:
        yield Unit(unwrapped(lines), first_cue + 1)
