"""Finds who says what in subtitles, including those for the deaf and hard of hearing (SDH)."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import regex

from labse_jax.formats.documents import labels
from labse_jax.formats.documents.cues import Cue, Line
from labse_jax.formats.documents.flow import is_closed, plain, surely_runs_on
from labse_jax.formats.documents.sounds import BRACKETED, Sounds, is_unfinished
from labse_jax.formats.spacing import unwrapped

_DASH = regex.compile(r"[-–—‐]++(?!>)\s*")
_starts_with_tight_dash = regex.compile(r"[-–—‐]++[^\d\s>]").match
_TURN_MARK = regex.compile(r"(?:[-–—‐]++(?![\d>])\s*|>>+\s*)+")
_SECOND_TURN = regex.compile(r"(?<=[.!?…。！？؟।\])])\s+(?=[-–—‐]\s?[^\d\s])|\s+(?=>>)")
_has_open_bracket = regex.compile(r"(?r)[\[(（][^\[\]()（）]*\Z").match
_closes_bracket = regex.compile(r"[^\[\]()（）]*[\])）]").match
_MUSIC = regex.compile("[♪♫♬♩🎵🎶]")
_NAME_LABEL = regex.compile(
    r"(?P<name>\p{L}[\w\p{M}.'’#&/ -]{0,29}?) ?(?:[(\[][^()\[\]]{1,30}[)\]] ?)?(?::(?: |\Z)|：\s*)"
)
_has_lower_case_word = regex.compile(r"(?V1)(?<!\S)[\p{Ll}--\p{Georgian}]").search
_MAX_NAME_WORDS = 3
# Where fewer lines end a sentence, their maker left the punctuation out. Punctuated subtitles
# have about one line in two.
_MIN_CLOSED_SHARE = 0.1
# A transcript names the speaker at each turn. A film's "Listen:" opens far fewer lines.
_MIN_LABELLED_SHARE = 0.1


class Speech(NamedTuple):
    """A line of speech or song.

    Attributes:
        text: What is said.
        cue: The index of its cue.
        starts_turn: Whether another speaker says it than the line before.
    """

    text: str
    cue: int
    starts_turn: bool


class _Turn(NamedTuple):
    """`has_mark` says whether a dash or ">>" stood before the text."""

    text: str
    voice: str
    has_mark: bool


def is_punctuated(cues: Sequence[Cue]) -> bool:
    lines = [line.text for cue in cues for line in cue.lines]
    return sum(map(is_closed, lines)) >= _MIN_CLOSED_SHARE * len(lines)


def speeches(cues: Sequence[Cue], has_marks: bool, left_out: Counter[str]) -> Iterator[Speech]:
    """Yields the spoken lines. `has_marks` says whether the file is punctuated."""
    turns_by_cue = [list(_turns(cue.lines)) for cue in cues]
    sounds = Sounds((turns[0].text for turns in turns_by_cue if turns), left_out)
    turns = [(index, turn) for index, cue in enumerate(turns_by_cue) for turn in cue]
    lines = [turn.text for _, turn in turns]
    names = _speaker_names(lines, has_sounds=bool(sounds))
    speaker, previous, was_sung, starts_turn = "", "", False, False
    for (cue, (line, voice, has_mark)), following in zip(turns, [*lines[1:], ""], strict=False):
        # Some countries mark a sentence that runs on with a dash on both sides of the break.
        is_continued = previous.endswith((" -", " –")) and line[:1].islower()
        if has_mark and not is_continued:
            starts_turn = True
        is_sung = bool(_MUSIC.search(line))
        name, text = _split_off_name(plain(_MUSIC.sub(" ", line)), names, left_out)
        in_clause = has_marks and not (starts_turn or name) and is_unfinished(previous)
        if in_clause and BRACKETED.fullmatch(text):
            in_clause = following[:1].islower()
        said = sounds.remove(text, in_clause)
        if not name:
            name, said = _split_off_name(said, names, left_out)
        if (name or voice) not in ("", speaker):
            speaker, starts_turn = name or voice, True
        if said:
            starts_turn |= is_sung != was_sung or _opens_with_name(text, said, previous)
            yield Speech(said, cue, starts_turn)
            previous, was_sung, starts_turn = said, is_sung, False


def _opens_with_name(text: str, said: str, previous: str) -> bool:
    """Whether a new sentence follows removed brackets, which then may have held a name."""
    if not previous or not BRACKETED.match(text) or BRACKETED.match(said):
        return False
    return not surely_runs_on(previous, said)


def _turns(lines: Sequence[Line]) -> Iterator[_Turn]:
    """Cuts lines where a second speaker starts, and joins those that share a pair of brackets."""
    # A dash before a digit is a minus sign, unless the other speaker's has no space either.
    has_tight_dash = any(_starts_with_tight_dash(line.text) for line in lines)
    turn_mark = _DASH if has_tight_dash else _TURN_MARK
    pending = list(reversed(lines))
    while pending:
        text, voice = pending.pop()
        if pending and _closes_bracket(pending[-1].text) and _has_open_bracket(text):
            text = unwrapped([text, pending.pop().text])
        for turn in _SECOND_TURN.split(text) if turn_mark.match(text) or ">>" in text else [text]:
            mark = turn_mark.match(turn)
            yield _Turn(turn[mark.end() :] if mark else turn, voice, bool(mark))


def _speaker_names(lines: Sequence[str], has_sounds: bool) -> set[str]:
    """Finds the words before a colon that name a speaker, unlike "Warning:" or "He said:".

    Names in capitals need a second such label, or a file that describes sounds. Other names need
    a file with many labels, and must recur in it unless it describes sounds or labels most lines.
    """
    found = Counter[str]()
    for line in lines:
        if ":" in line or "：" in line:
            sound = BRACKETED.match(line)
            label = _NAME_LABEL.match(line[sound.end() :].lstrip() if sound else line)
            if label and _is_name(label["name"]):
                found[label["name"]] += 1
    in_capitals = {name for name in found if name.isupper()}
    if in_capitals and (has_sounds or sum(found[name] for name in in_capitals) >= 2):
        return in_capitals
    if found.total() < _MIN_LABELLED_SHARE * len(lines):
        return set()
    if has_sounds or (len(found) >= 2 and 2 * found.total() > len(lines)):
        return set(found)
    return {name for name, count in found.items() if count >= 2 and len(found) >= 2}


def _is_name(label: str) -> bool:
    if label.isupper():
        return True
    is_numbered = label[-1].isdigit() and not label.lower().startswith("speaker")
    is_phrase = len(label.split()) > _MAX_NAME_WORDS or bool(_has_lower_case_word(label))
    # Chinese for "said" and "asked".
    return not (is_numbered or is_phrase or label.endswith(("说", "說", "道", "问", "問")))


def _split_off_name(text: str, names: set[str], left_out: Counter[str]) -> tuple[str, str]:
    label = _NAME_LABEL.match(text) if names else None
    if not label or label["name"] not in names:
        return "", text
    left_out[labels.SPEAKER_NAMES] += 1
    return label["name"], text[label.end() :]
