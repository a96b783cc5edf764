"""Writes the parts of an equation on one line, as in x²+(a+b)/2, whatever their markup was."""

import unicodedata
from collections.abc import Iterable

import regex

from labse_jax.formats.documents.scripts import exponent, subscript

# Becomes a space only where two terms would otherwise merge, as in "1 1/2" and "sin x".
GAP = "\ufdd0"
_NEEDED_GAP = regex.compile(rf"(?<=[\p{{L}}\p{{N}}\p{{M}})∑∏∫∞]){GAP}+(?=[\p{{L}}\p{{N}}√])")
_is_one_term = regex.compile(
    r"[∂d√]?(?:\d+(?:[.,]\d+)?|\p{L}\p{M}*|\p{L}{3,})[\p{No}\p{Lm}⁺⁻′!]*|\([^()]*\)|.?"
).fullmatch
# Italic and bold letters have code points of their own, which no tokenizer knows.
_STYLED_LETTER = regex.compile("[\U0001d400-\U0001d7ffℎⅅ-ⅉ]")
_INVISIBLE_OPERATORS = str.maketrans({"\u2061": GAP, "\u2062": "", "\u2063": ",", "\u2064": GAP})
_COMBINING_ACCENTS = {
    "^": "\u0302",
    "ˆ": "\u0302",
    "~": "\u0303",
    "˜": "\u0303",
    "¯": "\u0304",
    "‾": "\u0304",
    "―": "\u0304",
    "˙": "\u0307",
    "¨": "\u0308",
    "→": "\u20d7",
}


def finish(text: str) -> str:
    """Returns the final text of an equation, or of a part that is complete."""
    text = _STYLED_LETTER.sub(lambda letter: unicodedata.normalize("NFKC", letter[0]), text)
    text = _NEEDED_GAP.sub(" ", text.translate(_INVISIBLE_OPERATORS))
    return text.replace(GAP, "")


def fraction(numerator: str, denominator: str) -> str:
    return f"{GAP}{_operand(numerator)}/{_operand(denominator)}{GAP}"


def binomial(upper: str, lower: str) -> str:
    """Two terms above each other, without a bar."""
    return f"{upper}; {lower}"


def root(radicand: str, degree: str = "") -> str:
    return f"{GAP if degree else ''}{exponent(finish(degree))}√{_operand(radicand)}{GAP}"


def with_scripts(base: str, lower: str = "", upper: str = "") -> str:
    """Attaches indices, powers, or the limits of a sum or an integral."""
    if not (lower or upper):
        return base
    if "/" in base or "+" in base[1:] or "−" in base[1:]:
        base = _operand(base)
    scripts = subscript(finish(lower).strip()) + exponent(finish(upper).strip())
    needs_gap = base.endswith(GAP) or "^" in scripts or "_" in scripts
    return base.rstrip(GAP) + scripts + (GAP if needs_gap else "")


def with_accent(base: str, accent: str) -> str:
    """Puts a hat, a bar or an arrow on `base`. Any other text above it becomes a superscript."""
    accent = _COMBINING_ACCENTS.get(accent, accent)
    if len(accent) == 1 and unicodedata.combining(accent):
        return _operand(base) + accent
    return with_scripts(base, upper=accent)


def matrix(rows: Iterable[Iterable[str]]) -> str:
    return "; ".join(", ".join(filter(None, cells)) for cells in rows)


def _operand(text: str) -> str:
    text = finish(text).strip()
    return text if _is_one_term(text) else f"({text})"
