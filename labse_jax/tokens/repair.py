"""Repairs text that a released WordPiece tokenizer would turn into `[UNK]`.

Standard WordPiece replaces a whole word by one `[UNK]` if the word has over 100 characters, or a
single unknown character. In scripts without spaces, such as Thai, that word can be the sentence.
"""

import unicodedata
from collections.abc import Callable

import regex

# WordPiece's prefix for a subword that continues a word.
JOINER = "##"
# No released vocabulary has a longer subword in a script without spaces.
_MAX_SUBWORD_CHARACTERS = 32
_GRAPHEME_CLUSTER = regex.compile(r"\X")

# Returns a subword's id, or None if the vocabulary lacks it.
TokenToId = Callable[[str], int | None]


def compose_letters(text: str) -> str:
    """Composes letters with their combining marks, by applying NFC only where it shortens.

    Plain NFC would also decompose and reorder characters that released vocabularies contain.
    """
    if unicodedata.is_normalized("NFC", text):
        return text

    def shorter_form(cluster: regex.Match[str]) -> str:
        return min(cluster[0], unicodedata.normalize("NFC", cluster[0]), key=len)

    return str(_GRAPHEME_CLUSTER.sub(shorter_form, text))


def tokenize_word(word: str, token_to_id: TokenToId, unknown_id: int) -> list[int]:
    """Tokenises a word of any length by WordPiece's greedy longest match.

    Unlike in standard WordPiece, `unknown_id` replaces only a run of unknown characters, and the
    rest of the word keeps its subwords.
    """
    word = "".join(_decompose_if_unknown(character, token_to_id) for character in word)
    ids: list[int] = []
    start = 0
    prefix = ""
    while start < len(word):
        token_id, end = _longest_match(word, start, prefix, token_to_id)
        if token_id:
            ids.append(token_id)
            prefix = JOINER
        else:
            if not ids or ids[-1] != unknown_id:
                ids.append(unknown_id)
            # The word goes on after an unknown letter or mark, and starts anew after a symbol.
            is_letter = unicodedata.category(word[start])[0] in "LM"
            prefix = JOINER if is_letter else ""
        start = end
    return ids


def _character_id(character: str, token_to_id: TokenToId) -> int | None:
    """Returns a character's id as a continuation or else as a word start, or None if unknown."""
    return token_to_id(JOINER + character) or token_to_id(character)


def _decompose_if_unknown(character: str, token_to_id: TokenToId) -> str:
    """Replaces an unknown character by its NFD decomposition, if all parts of that are known."""
    if _character_id(character, token_to_id):
        return character
    parts = unicodedata.normalize("NFD", character)
    if all(_character_id(part, token_to_id) for part in parts):
        return parts
    return character


def _longest_match(
    word: str, start: int, prefix: str, token_to_id: TokenToId
) -> tuple[int | None, int]:
    """Finds the longest subword, written with `prefix`, that begins at `word[start]`.

    Returns:
        Its id, and the index at which it ends. Without a match, the single character's id in
        either form, which is None if the character is unknown.
    """
    character_id = _character_id(word[start], token_to_id)
    if character_id:
        for end in range(min(len(word), start + _MAX_SUBWORD_CHARACTERS), start, -1):
            if subword_id := token_to_id(prefix + word[start:end]):
                return subword_id, end
    return character_id, start + 1
