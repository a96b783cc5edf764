"""Finds text in a legacy code page that was decoded as Western European, as `þey` for `şey`."""

import functools

import langcodes
import regex

from labse_jax.bitext.judging.cldr import alphabet

# Central European, Cyrillic, Greek, Turkish, Hebrew, Arabic, Baltic and Thai, and their ISO kin.
_CODE_PAGES = "cp1250 cp1251 cp1253 cp1254 cp1255 cp1256 cp1257 cp874 iso8859_2 iso8859_3".split()
_WORD = regex.compile(r"[\p{L}\xa1-\xbf--[«»·°´®©]]+", regex.V1)


@functools.cache
def _misread_letters(language: str) -> list[frozenset[str]]:
    """For each code page that could hold the language: its letters as Windows-1252 shows them.

    Characters that are letters of the language themselves are left out.
    """
    letters, misread = alphabet(language), []
    own = [letter for letter in letters if not letter.isascii()]
    for code_page in _CODE_PAGES:
        encoded = "".join(own).encode(code_page, "ignore")
        if own and len(encoded) >= 0.7 * len(own):
            shown = encoded.decode("cp1252", "ignore")
            misread.append(frozenset(x for x in shown if x.lower() not in letters))
    return misread


@functools.cache
def _is_in_latin_script(language: str) -> bool:
    """Tells whether a language's usual script, or the one that its code names, is Latin."""
    return langcodes.Language.get(language).maximize().script == "Latn"


def words_in_wrong_code_page(text: str, language: str, other_side: str) -> list[str]:
    """Returns the words whose letters are the language's own only after decoding them anew.

    A text that has any letter beyond Windows-1252 was decoded rightly. Foreign names have such
    letters by right, so one capitalised word, or a letter that the other side has too, is no sign.
    """
    if text.isascii() or len(text.encode("cp1252", "ignore")) < len(text):
        return []
    characters = set(text).difference(other_side)
    for misread in _misread_letters(language):
        suspects = misread & characters
        if not suspects:
            continue
        words = [word for word in _WORD.findall(text) if not suspects.isdisjoint(word)]
        words = [word for word in words if sum(map(str.isalpha, word)) > 1]
        if not _is_in_latin_script(language):
            # Nothing of another script is left as it was. Serbian in Latin letters is no sign.
            words = [word for word in words if misread.issuperset(word.lower())]
        if len(set(words)) > 2 or any(word[0].islower() for word in words):
            return words
    return []
