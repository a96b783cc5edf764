"""Detects and repairs mojibake: UTF-8 text that was once decoded in another encoding."""

import re

import ftfy
import ftfy.badness

# The first two bytes of a UTF-8 character, as Latin-1, Windows-1252 or Windows-1251 shows them.
# ftfy is slow, so it sees only text that has these.
_SUSPICIOUS = re.compile("[Â-ô][\x80-¿ŒœŠšŸŽžƒˆ˜–-™]|[РС][\x80-¿Ђ-Џђ-џ‘-™]|вЂ")


def repair(text: str) -> str:
    """Undoes a wrong decoding with ftfy, if the text shows signs of one."""
    if not text.isascii() and _SUSPICIOUS.search(text):
        return ftfy.fix_encoding(text)
    return text


def is_garbled(text: str) -> bool:
    """Tells whether a text has a replacement character, or is mojibake by ftfy's heuristic."""
    if text.isascii():
        return False
    return "\ufffd" in text or bool(_SUSPICIOUS.search(text) and ftfy.badness.is_bad(text))
