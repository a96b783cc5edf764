"""Rule-based sentence splitting for all scripts.

Every sentence-final mark is a candidate boundary. The text around it decides, so that there is no
cut after an abbreviation or an ordinal, inside an aside, or between speech and its speaker. The
rules and their limits were written by judgement, with NTREX's news in view.
"""

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import regex
import sentencex

from labse_jax.formats.documents.units import Unit
from labse_jax.formats.punctuation import MARK, TYPED_MARK, ends_in_title

# A candidate boundary: the marks, any closing quotes and brackets, and the space after them. A
# quotation mark between spaces closes, as in French.
_CANDIDATE = regex.compile(
    rf"(?V1)(?P<marks>(?:{MARK}|{TYPED_MARK}|…)+(?: ?[།༎])*)"
    r"""(?P<closers>(?:[\p{Pe}”’\p{Cf}]|["'“‘»«›‹](?![\w「])|\s[»›”](?=\s|$|[,.]))*)"""
    r"(?P<space>\s*)"
)
# Marks that end a sentence even when no space follows.
_NEEDS_NO_SPACE = regex.compile(r"[。！？｡።፧។៕။।॥؟۔]|፡፡|::")
_CHINESE_OR_JAPANESE = regex.compile(r"[\p{Han}\p{Hiragana}\p{Katakana}]")
_NEXT_WORD = regex.compile(r"""[\s\p{Pd}\p{Ps}\p{Pi}»"'¿¡\p{Cf}]*(\w*)""")
# What shows that a sentence goes on: a comma or the like, or a Japanese or Korean quotative.
_CONTINUES = regex.compile(
    r"[,;:，、；：،]|と(?![こてにもき])|って|(?:이?라고|하고|이?라며|고|며)\s"
)
# Georgian has no capitals, and a name such as "iPhone" may start a sentence.
_STARTS_LOWER_CASE = regex.compile(r"(?V1)[\p{Ll}--\p{Georgian}](?!\p{Lu})")
# Speech in corner brackets, or an aside. Anything longer may be a mark that was never closed.
_ENCLOSED = regex.compile(
    r"「[^「」]{0,40}」(?=[とっ、はがをのに])|\([^()]{0,80}\)|（[^（）]{0,40}）|《[^《》]{0,40}》"
)
# A short clause that names the speaker of the speech before it, as in "Tom asked."
_SPEAKER = regex.compile(r"(?:[\w'’-]+,? ){1,4}[\w'’-]+(?:[.।۔](?:\s|$)|, [\"“«])")
_CHINESE_OR_JAPANESE_SPEAKER = regex.compile(
    r"[^。！？“”「」：:，]{1,20}(?:[说說道问問称稱答喊]|表示|[言語]った|述べた)。"
)
# "J", "J.-P", "U.S" or "e.g", without the last full stop.
_INITIALS = regex.compile(
    r"(?:\w+-)?(?:\p{Lu}\.-?)*\p{Lu}|(?:(?:\p{L}\p{M}*){1,2}\.)+(?:\p{L}\p{M}*){1,2}"
)
_ORDINAL = regex.compile(r"(?:\d\d?\.[-–/]?)?\d\d?|[IVX]{1,5}")
# Languages that write a full stop after an ordinal number.
_ORDINAL_DOT_LANGUAGES = set(
    "bs cs da de et eu fi fo hr hu is lb lv nb nn no pl sk sl sr tr und".split()
)
# German capitalises every noun, so only the word before a number can show that it is an ordinal.
_GERMAN_BEFORE_ORDINAL = regex.compile(
    r"(?i)d(?:e[mnrs]|ie|as)|[aiz]u?m|zur|vom|beim|ins|ans|ab|bis|und|oder|seit|als|.*\d\.|.*tag,|\p{Ll}+[lrtsu]en"
    r"|(?:[msd]?ein|ihr|unser|jed|dies)(?:e[mnrs]?)?"
)
_GERMAN_MONTHS = set(
    "Januar Februar März April Mai Juni Juli August September Oktober November Dezember".split()
)
# Words that are not names, so that they start a sentence even after "U.S." or "Plan B.".
_SENTENCE_STARTERS = {
    "en": set("The A An It He She They We I This That But In And There However If As".split()),
    "de": set("Der Die Das Ein Eine Er Sie Es Wir Ich Aber Doch In Im Und Danach Dann".split()),
    "fr": set("Les Un Une Il Elle Ils Nous Je Ce Cette Mais En Et Dans".split()),
}
# Abbreviated titles and the like, which a name always follows.
_TITLES = set("Bi v vs डॉ डा मि प्रो पं श्री ডা ড মো ডঃ ડૉ ડો డా ಡಾ ഡോ திரு د أ".split())
_THAI_OR_LAO_SPACE = regex.compile(r"(?<=[\u0e01-\u0eff])\s+(?=[\u0e01-\u0eff])")
_MIN_THAI_SENTENCE_CHARACTERS = 80
# How many characters on each side of a candidate are looked at.
_CONTEXT_CHARACTERS = 60
# "Fig. 3" and "No. 5" have a word of at most this many letters.
_MAX_REFERENCE_LETTERS = 3
_MAX_ABBREVIATION_LETTERS = 9


class PlacedSentence(NamedTuple):
    """A sentence of a document, with the `place` of the paragraph or heading that it is from."""

    text: str
    place: int
    is_heading: bool
    begins_paragraph: bool


def sentences_of(units: Iterable[Unit], language: str) -> Iterator[PlacedSentence]:
    """Splits a document's paragraphs into sentences. A heading stays whole."""
    for unit in units:
        sentences = [unit.text] if unit.is_heading else split_sentences(unit.text, language)
        for index, sentence in enumerate(sentences):
            yield PlacedSentence(sentence, unit.place, unit.is_heading, index == 0)


def split_sentences(paragraph: str, language: str) -> list[str]:
    """Splits a paragraph into sentences. Only the white space between them is lost.

    Args:
        paragraph: The text.
        language: A canonical code, or `und`. It selects the abbreviations and the ordinal rules.
    """
    pieces = list(_split_at_marks(paragraph, language.partition("_")[0]))
    if not paragraph.isascii():
        pieces = [part for piece in pieces for part in _split_thai_and_lao(piece)]
    return [sentence for sentence in map(str.strip, pieces) if sentence]


def _split_at_marks(paragraph: str, language: str) -> Iterator[str]:
    """Cuts a paragraph after each sentence-final mark that `_ends_sentence` accepts."""
    enclosed = {index for aside in _ENCLOSED.finditer(paragraph) for index in range(*aside.span())}
    straight_quotes = [quote.start() for quote in regex.finditer('"', paragraph)]
    closing_quotes = set(straight_quotes[1::2])
    has_capitals = not paragraph.islower()
    start = 0
    for candidate in _CANDIDATE.finditer(paragraph):
        end = candidate.end()
        # Where no space follows a mark, only counting tells whether a straight quote closes.
        if end in closing_quotes and not candidate["space"]:
            end += 1
        is_enclosed = end in enclosed and candidate.end("closers") - 1 in enclosed
        if is_enclosed or end == len(paragraph):
            continue
        before = paragraph[max(start, candidate.start() - _CONTEXT_CHARACTERS) : candidate.start()]
        after = paragraph[end : end + _CONTEXT_CHARACTERS]
        if _ends_sentence(before, candidate, after, language, has_capitals):
            yield paragraph[start:end]
            start = end
    yield paragraph[start:]


def _ends_sentence(
    before: str, candidate: regex.Match[str], after: str, language: str, has_capitals: bool
) -> bool:
    """Decides from its context whether a candidate boundary ends a sentence.

    Args:
        before: The last characters of the sentence so far.
        candidate: A match of `_CANDIDATE`.
        after: The first characters after it.
        language: The language's code, without a script.
        has_capitals: Whether the paragraph uses capitals, so that lower case means something.
    """
    marks, closers, space = candidate.group("marks", "closers", "space")
    # Chinese and Japanese may use the ASCII ! and ?, with no space after them.
    is_unspaced_text = marks[-1] in "!?" and _CHINESE_OR_JAPANESE.match(after)
    if not (space or is_unspaced_text or _NEEDS_NO_SPACE.search(marks)):
        return False
    # A sentence has letters, which the number of a list's item lacks.
    if _CONTINUES.match(after) or not any(map(str.isalpha, before)):
        return False
    next_word = _first_word(after)
    if has_capitals and _STARTS_LOWER_CASE.match(next_word):
        return False
    closes_quotation = closers.strip(")] ")
    if closes_quotation:
        return not _speaker_follows(marks, after)
    if marks != "." or closers:
        return True
    return not _is_abbreviation_or_ordinal(before, next_word, language)


def _first_word(text: str) -> str:
    """Returns the word with which a text begins, after any opening quotes, brackets or dashes."""
    match = _NEXT_WORD.match(text)
    return match[1] if match else ""


def _speaker_follows(marks: str, after: str) -> bool:
    """Tells whether the text after a quotation, which ends in `marks`, names its speaker."""
    if _CHINESE_OR_JAPANESE_SPEAKER.match(after):
        return True
    # Before its speaker, speech would end in a comma in place of a full stop.
    if marks == "." or _CHINESE_OR_JAPANESE.match(after):
        return False
    return bool(_SPEAKER.match(after))


def _is_abbreviation_or_ordinal(before: str, next_word: str, language: str) -> bool:
    """Tells whether the full stop after `before` belongs to its last word, and ends no sentence."""
    previous_word, word = ["", "", *before.split()][-2:]
    word = word.lstrip("([\"'“„«‘")
    # Thai and Lao use full stops only in abbreviations.
    is_thai_or_lao = "\u0e01" <= word[-1:] <= "\u0eff"
    if is_thai_or_lao or word in _TITLES or (len(word) > 1 and ends_in_title(f"{word}.")):
        return True
    if next_word in _SENTENCE_STARTERS.get(language, ()):
        return False
    if language in _ORDINAL_DOT_LANGUAGES and _ORDINAL.fullmatch(word) and previous_word != ":":
        if language in ("de", "und"):
            return _is_german_ordinal(previous_word, next_word)
        return True
    is_reference = next_word.isdigit() and len(word) <= _MAX_REFERENCE_LETTERS and word.istitle()
    if is_reference or _INITIALS.fullmatch(word):
        return True
    return len(word) <= _MAX_ABBREVIATION_LETTERS and _is_listed_abbreviation(word, language)


def _is_german_ordinal(previous_word: str, next_word: str) -> bool:
    """Tells from the words around it whether a number with a full stop is an ordinal."""
    is_date = next_word.isdigit() or next_word in _GERMAN_MONTHS
    return is_date or bool(_GERMAN_BEFORE_ORDINAL.fullmatch(previous_word))


@functools.lru_cache(maxsize=1 << 16)
def _is_listed_abbreviation(word: str, language: str) -> bool:
    """Looks a word up in sentencex's abbreviations, by seeing whether it cuts after the word."""
    return word.isalpha() and len(sentencex.segment(language, f"x {word}. Xx x")) == 1


def _split_thai_and_lao(text: str) -> Iterator[str]:
    """Cuts at spaces that leave long enough pieces: these scripts end clauses with a space too."""
    start = 0
    for space in _THAI_OR_LAO_SPACE.finditer(text):
        if min(space.start() - start, len(text) - space.end()) >= _MIN_THAI_SENTENCE_CHARACTERS:
            yield text[start : space.start()]
            start = space.end()
    yield text[start:]
