"""Makes parallel sentences look like a free translation, by splitting and joining their clauses."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import regex

from labse_jax.formats import spacing

# A mark inside a line, with the space after it, that has some text before and after it.
_CLAUSE_END = regex.compile(r"(?<=.{6})(?:[,;:.!?।]\s+|[，；：。！？])(?=.{6})")
_FULL_STOP_FOR = {",": ".", "，": "。"}
_COMMA_FOR = {".": ",", "।": ",", "。": "，"}


class Sentence(NamedTuple):
    """A sentence of an edited document, with the original lines that it has a part of."""

    text: str
    lines: list[int]


def split_line(text: str, random: np.random.Generator) -> list[str]:
    """Cuts a line at one or more of its punctuation marks, or now and then at any space."""
    cuts = [match.end() for match in _CLAUSE_END.finditer(text)]
    if random.random() < 0.1:
        cuts = [match.end() for match in regex.finditer(r"\s+(?=\S)", text)]
    count = min(random.geometric(0.6), len(cuts))
    chosen = sorted(random.choice(cuts, count, replace=False).tolist()) if count else []
    parts = [text[start:stop].strip() for start, stop in itertools.pairwise([0, *chosen, None])]
    for index, part in enumerate(parts[:-1]):
        if part[-1] in _FULL_STOP_FOR and random.random() < 0.85:
            parts[index] = part[:-1] + _FULL_STOP_FOR[part[-1]]
            parts[index + 1] = parts[index + 1][0].upper() + parts[index + 1][1:]
    return parts


def join_sentences(first: Sentence, second: Sentence, random: np.random.Generator) -> Sentence:
    """Joins two sentences, mostly with a comma in place of the first one's full stop."""
    left, right = first.text, second.text
    if left[-1] in _COMMA_FOR and random.random() < 0.7:
        left, right = left[:-1] + _COMMA_FOR[left[-1]], right[0].lower() + right[1:]
    return Sentence(spacing.joined([left, right]), sorted({*first.lines, *second.lines}))


def resegment(
    pairs: Sequence[Sequence[str]], random: np.random.Generator
) -> tuple[list[Sentence], list[Sentence]]:
    """Splits, joins and drops the lines of both sides, at rates that are drawn for each document.

    A line is split on one side at most, since nothing tells which of two sides' parts belong
    together. A part that is joined to the next line makes a 2-2 group. The rates are set by
    judgement.
    """
    split_rates = random.dirichlet([0.7, 0.7]) * random.uniform(0.1, 0.6)
    splitting_side = random.choice(3, len(pairs), p=[*split_rates, 1 - split_rates.sum()])
    drop_rate = random.choice([0, 0, 0.01, 0.04])
    sides: tuple[list[Sentence], list[Sentence]] = [], []
    for side, sentences in enumerate(sides):
        join_rate = random.uniform(0, 0.1)
        is_dropped = random.random(len(pairs)) < drop_rate
        if random.random() < 0.15:
            start = random.integers(len(pairs))
            is_dropped[start : start + random.integers(3, 12)] = True
        was_split = False
        for line in np.flatnonzero(~is_dropped).tolist():
            text = pairs[line][side].strip()
            parts = split_line(text, random) if splitting_side[line] == side else [text]
            new = [Sentence(part, [line]) for part in parts]
            follows = bool(sentences) and not is_dropped[line - 1]
            if follows and random.random() < join_rate * (3 if was_split or len(new) > 1 else 1):
                new[0] = join_sentences(sentences.pop(), new[0], random)
            sentences += new
            was_split = len(parts) > 1
    return sides
