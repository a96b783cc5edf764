"""Sentence-final punctuation in every script, as parts of regular expressions and as tests."""

import regex

# Quotation marks and brackets that may follow a sentence's final mark.
CLOSERS = "\"'”“’‘»«›‹)]」』）】》〉"
# Unicode's sentence terminals, with those of Khmer, Tibetan and Greek, and without Myanmar's comma.
MARK = r"[\p{Sentence_Terminal}។៕།༎༏༐༑༔\u037e--၊]"
# What people type in place of a script's own mark, such as `;` in Greek and `|` in Devanagari.
TYPED_MARK = (
    r"(?:(?<=\p{Greek}[»)]? ?);|(?<=\p{Armenian}[»)]? ?):|(?<=\p{Ethiopic} ?)(?:::|፡፡)"
    r"|(?<=[\p{Devanagari}\p{Bengali}\p{Oriya}\p{Gurmukhi}] ?)\|\|?)"
)
# (?r) matches backwards from the end. Tibetan omits its mark after the letters ka, ga and sha.
_END = regex.compile(
    rf"(?rV1)(?:{MARK}|{TYPED_MARK}|…|[ཀགཤ][\u0f71-\u0f7d]?)[{regex.escape(CLOSERS)}\p{{Pe}}\s\p{{Cf}}]*\Z"
)
# A capital and no vowel, as in Mr., Bw. and M.: a title or an initial in any language. Oh., Hm. and
# Shh. are interjections.
_TITLE = regex.compile(
    r"(?r)(?<![^\s(“„«\"])(?!(?:[AEOU]h+|[HM]m+|Um+|Shh+|Ok)\.)"
    r"(?:[A-Z][b-df-hj-np-tv-xz]{0,3}|Prof|Sra|Mme)\.\Z"
)
# Only this many characters at the end of a text are matched.
_TAIL_CHARACTERS = 12


def ends_with_mark(text: str) -> bool:
    """Tells whether a text ends in a sentence-final mark, before any closing quotes or brackets."""
    return bool(_END.match(text[-_TAIL_CHARACTERS:]))


def ends_in_title(text: str) -> bool:
    """Tells whether a text ends in an abbreviated title or an initial, such as "Mr." or "J."."""
    return bool(_TITLE.match(text[-_TAIL_CHARACTERS:]))
