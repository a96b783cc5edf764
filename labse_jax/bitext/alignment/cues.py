"""What a sentence's punctuation and case say about where a group may begin and end.

The names of the cues are part of the feature names in the aligner's weights.
"""

from collections.abc import Sequence

import numpy as np
import regex

_CLOSERS = r"[\p{Pe}\p{Pf}\p{Pi}\"'\s]*\Z"
_QUOTES = "\"'“”‘’„‚«»‹›「」『』"
# How many characters at the end of a sentence are searched for its final mark.
_TAIL = 12
# (?r) searches backwards.
_ENDINGS = {
    "asks": regex.compile(rf"(?r)[?？؟]{_CLOSERS}"),
    "exclaims": regex.compile(rf"(?r)[!！]{_CLOSERS}"),
    "announces": regex.compile(rf"(?r)[:：]{_CLOSERS}"),
    "pauses": regex.compile(rf"(?r)[,;，；、،؛]{_CLOSERS}"),
    "stops": regex.compile(rf"(?r)[\p{{STerm}}…។།]{_CLOSERS}"),
    "ends_in_quote": regex.compile(rf"(?r)[{_QUOTES}][.,!?\s]*\Z"),
}
_QUOTE_OR_DASH = regex.compile(rf"[{_QUOTES}—–-]")
# An apostrophe inside a word is not a quotation mark.
_QUOTATION_MARK = regex.compile(r"[\"“”„«»「」]|(?<!\w)['‘]|['’](?!\w)")
_LOWER_CASE_START = regex.compile(r"[\p{P}\s]*\p{Ll}")
_LETTER = regex.compile(r"[\p{L}\p{M}]")

_CUE_NAMES = (*_ENDINGS, "bare", "opens_speech", "has_quote", "starts_lower", "letters")
_CUES = np.dtype([(name, np.float32) for name in _CUE_NAMES])


def sentence_cues(texts: Sequence[str]) -> np.ndarray:
    """Detects punctuation and case cues in each sentence of a document, by regular expressions.

    Returns:
        A structured array, [sentences], whose fields lie between 0 and 1:
            asks, exclaims, announces, pauses: It ends in a question mark, an exclamation mark, a
                colon, or a comma or semicolon.
            stops: It ends in any script's sentence-final mark.
            ends_in_quote: It ends in a quotation mark.
            bare: It ends in no mark, as a heading does.
            opens_speech: It begins with a quotation mark or a dash.
            has_quote: It contains a quotation mark.
            starts_lower: Its first letter is in lower case.
            letters: The fraction of its characters that are letters.
    """
    cues = np.zeros(len(texts), _CUES)
    for name, ending in _ENDINGS.items():
        cues[name] = [bool(ending.search(text[-_TAIL:])) for text in texts]
    cues["bare"] = ~np.any([cues["stops"], cues["pauses"], cues["announces"]], axis=0)
    cues["opens_speech"] = [bool(_QUOTE_OR_DASH.match(text)) for text in texts]
    cues["has_quote"] = [bool(_QUOTATION_MARK.search(text)) for text in texts]
    cues["starts_lower"] = [bool(_LOWER_CASE_START.match(text)) for text in texts]
    cues["letters"] = [len(_LETTER.findall(text)) / max(len(text), 1) for text in texts]
    # A cue that nearly every sentence has says nothing: Thai has no full stops, and some text has
    # no capitals. Its value fades from 1, if half of the sentences have it, to 0 if all do.
    for name in ("bare", "starts_lower"):
        cues[name] *= np.clip(2 - 2 * cues[name].mean(), 0, 1)
    return cues
