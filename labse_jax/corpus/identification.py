"""Language identification, for `corpus clean`, `filter` and `align`.

py3langid, a naive Bayes classifier over byte n-grams, decides. Of the identifiers that install from
a wheel it is the best on close relatives and on short text, and it gives every language a
probability. CLD2 helps in two ways: it knows some sixty further languages, a dozen of LaBSE's among
them, and it is fast enough to find the few documents that mix languages.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np
import pycld2
import regex

from labse_jax.corpus.naive_bayes import language_classifier
from labse_jax.languages import UNKNOWN, language_or_none

# A sentence of one of these is often a sentence of another, or py3langid cannot tell which it is.
_INDISTINGUISHABLE = (
    "hr bs sr cnr sh",
    "id ms",
    "nb no",
    "ar arz ary",
    "he hbo",
    "zh yue wuu",
    "uz uzs",
    "rw rn",
    "zu xh nr nd ss",
    "st nso tn",
    "hi bh bho",
    "ckb sdh",
    "dz bo",
    "ff fuv",
    "el grc",
)
_GROUP_OF = {code: group.split()[0] for group in _INDISTINGUISHABLE for code in group.split()}
# CLD2 calls Sorani `ku`, which is Kurmanji to us and to py3langid.
_CLD2_CODES = {"ku": "ckb"}
# CLD2 refuses text with these.
_CONTROLS = regex.compile(r"[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]")
# The percentage of a document from which its doubtful lines are taken to be in its language too.
_DOMINANT_PERCENT = 80
# A line that is shorter, in bytes, does not outvote such a document.
_OUTVOTING_BYTES = 60
# CLD2 is sure of a relative when it meets a language that it lacks, but gives it a poor score. This
# limit parts the two cases on NTREX and OLDI Seed.
_LEAST_CLD2_SCORE = 330
# The probability at which py3langid's answer stands with CLD2's support, and without it.
_LIKELY, _SURE = 0.5, 0.9
# py3langid's accuracy has levelled off by this many characters.
_SAMPLE_CHARACTERS = 400


def language_group(language: str) -> str:
    """Maps a language to one code for all its scripts and for those that cannot be told from it."""
    base = language.partition("_")[0]
    return _GROUP_OF.get(base, base)


@functools.cache
def _languages_by_label() -> dict[str, str]:
    """Maps py3langid's labels to our codes. Its class for text in no language has none."""
    labels = (label for label in language_classifier().labels if label != "zxx")
    return {label: language_or_none(label) or label for label in labels}


@functools.cache
def scored_groups() -> tuple[str, ...]:
    """Lists the language groups that `group_log_likelihoods` scores, in alphabetical order."""
    return tuple(_classes_by_name(True)[0])


@functools.cache
def cld2_groups() -> frozenset[str]:
    """Lists the language groups that CLD2 can find."""
    codes = (code for name, code in pycld2.LANGUAGES if name in pycld2.DETECTED_LANGUAGES)
    return frozenset(language_group(_from_cld2(code)) for code in codes)


def _from_cld2(code: str) -> str:
    return language_or_none(_CLD2_CODES.get(code, code)) or UNKNOWN


@functools.cache
def _classes_by_name(by_group: bool) -> tuple[list[str], np.ndarray, np.ndarray]:
    """Sorts the classifier's classes by their language, or by its group.

    Returns:
        The distinct names, the classes in that order, and where each name's classes begin.
    """
    labels, languages = language_classifier().labels, _languages_by_label()
    classes = np.array([index for index, label in enumerate(labels) if label in languages])
    names = [languages[labels[index]] for index in classes]
    if by_group:
        names = list(map(language_group, names))
    distinct, starts = np.unique(sorted(names), return_index=True)
    return distinct.tolist(), classes[np.argsort(names)], starts


def _log_likelihoods(texts: Sequence[str], by_group: bool) -> np.ndarray:
    """Scores each language or group by its best class, relative to each text's best of all.

    The scores are divided by the root of the text's length, which calibrates them.
    """
    _, classes, starts = _classes_by_name(by_group)
    scores = language_classifier().log_likelihoods(texts).astype(np.float64)
    temperatures = np.sqrt([len(text.encode(errors="replace")) or 1 for text in texts])
    scores = (scores - scores.max(axis=1, keepdims=True)) / temperatures[:, None]
    return np.maximum.reduceat(scores[:, classes], starts, axis=1)


def _ranked_languages(text: str) -> list[tuple[str, float]]:
    """Returns the languages with their log likelihoods, best first."""
    languages, _, _ = _classes_by_name(False)
    (scores,) = _log_likelihoods([text], by_group=False).tolist()
    return sorted(zip(languages, scores, strict=True), key=lambda scored: -scored[1])


def group_log_likelihoods(texts: Sequence[str]) -> np.ndarray:
    """Computes [texts, groups] scores, for the groups of `scored_groups`."""
    return _log_likelihoods([text[:_SAMPLE_CHARACTERS] for text in texts], by_group=True)


def cld2_shares(text: str) -> dict[str, int]:
    """Returns a text's percentage in each language, largest first, or none if CLD2 is unsure."""
    is_reliable, _, found = pycld2.detect(_CONTROLS.sub(" ", text), isPlainText=True)
    shares: dict[str, int] = {}
    for _, code, percent, score in found if is_reliable else ():
        if percent:
            language = _from_cld2(code) if score >= _LEAST_CLD2_SCORE else UNKNOWN
            shares[language] = shares.get(language, 0) + percent
    return shares


def _sample(text: str) -> str:
    """Takes the start, the middle and the end of a long text."""
    if len(text) <= _SAMPLE_CHARACTERS:
        return text
    size = _SAMPLE_CHARACTERS // 3
    return " ".join(text[start:][:size] for start in (0, (len(text) - size) // 2, -size))


def _decide(text: str, by_cld2: str) -> str:
    """Combines py3langid's answer with CLD2's. Returns `und` where neither can be trusted."""
    ranked = _ranked_languages(_sample(text))
    language, group = ranked[0][0], language_group(ranked[0][0])
    in_group = sum(math.exp(score) for other, score in ranked[:5] if language_group(other) == group)
    probability = in_group / sum(math.exp(score) for _, score in ranked)
    if language_group(by_cld2) == group:
        # CLD2 knows more scripts, and more of the languages in a group.
        is_finer = by_cld2.partition("_")[0] == language or by_cld2 not in _languages_by_label()
        return by_cld2 if is_finer or group in ("ar", "he", "zh", "uz", "el") else language
    if group not in cld2_groups() and probability >= _SURE:
        return language
    if by_cld2 != UNKNOWN and language_group(by_cld2) in scored_groups() and probability >= _LIKELY:
        return language
    return by_cld2


def main_language(lines: Sequence[str]) -> str:
    """Identifies the language that most of a text is in, or returns `und`."""
    text = "\n".join(lines)
    return _decide(text, next(iter(cld2_shares(text)), UNKNOWN))


def identify(lines: Sequence[str]) -> list[str]:
    """Identifies each line of a document. A short or doubtful one takes the document's language."""
    text = "\n".join(lines)
    shares = cld2_shares(text)
    by_cld2, percent = next(iter(shares.items()), (UNKNOWN, 100))
    dominant = _decide(text, by_cld2) if percent >= _DOMINANT_PERCENT else UNKNOWN
    if dominant != UNKNOWN and len(shares) <= 1:
        return [dominant] * len(lines)

    def language_of_line(line: str) -> str:
        own = main_language([line])
        is_firm = own != UNKNOWN and own in shares and len(line.encode()) >= _OUTVOTING_BYTES
        return own if is_firm or dominant == UNKNOWN else dominant

    return list(map(language_of_line, lines))
