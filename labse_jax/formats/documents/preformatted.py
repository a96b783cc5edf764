"""Tells prose from code in preformatted text, which also holds letters, poems and pasted text."""

import regex

from labse_jax.formats.documents.flow import is_closed

# Operators, paths, options, calls and dotted names.
_is_code_token = regex.compile(r"[{}\[\]=<>$\\|_#/@*+`]|^--?\w|[A-Za-z]\(|[a-z]\.[a-z]{2}").search
# Prose has an address or a slash now and then. One such token in ten leaves room for that.
_MAX_CODE_SHARE = 0.1
# Without a full stop, it takes more words than a command line has.
_MIN_WORDS = 12
# Programs are written in ASCII, so letters of other scripts make up little of them.
_MAX_ASCII_SHARE = 0.5


def is_prose(text: str) -> bool:
    tokens = text.split()
    code_tokens = [token for token in tokens if _is_code_token(token)]
    if not tokens or len(code_tokens) > _MAX_CODE_SHARE * len(tokens):
        return False
    if len(tokens) >= _MIN_WORDS or any(map(is_closed, tokens)):
        return True
    characters = "".join(tokens)
    return len(characters.encode("ascii", "ignore")) < _MAX_ASCII_SHARE * len(characters)
