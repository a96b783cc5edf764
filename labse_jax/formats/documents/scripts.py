"""Superscripts and subscripts as plain text, so that 10⁶ does not become 106."""

import regex

_SUPERSCRIPTS = dict(
    zip(
        "0123456789+-−–‐‑=()abcdefghijklmnoprstuvwxyzABDEGHIJKLMNOPRTUVWβγδθφχ∘, ",
        "⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻⁻⁻⁻⁻⁼⁽⁾ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖʳˢᵗᵘᵛʷˣʸᶻᴬᴮᴰᴱᴳᴴᴵᴶᴷᴸᴹᴺᴼᴾᴿᵀᵁⱽᵂᵝᵞᵟᶿᵠᵡ°, ",
        strict=True,
    )
)
_SUBSCRIPTS = dict(
    zip(
        "0123456789+-−–‐‑=()aehijklmnoprstuvxβγρφχ, ",
        "₀₁₂₃₄₅₆₇₈₉₊₋₋₋₋₋₌₍₎ₐₑₕᵢⱼₖₗₘₙₒₚᵣₛₜᵤᵥₓᵦᵧᵨᵩᵪ, ",
        strict=True,
    )
)
# Raised letters that Unicode has a sign for: 1º, 2ª, ™.
_SIGNS = {"o": "º", "a": "ª", "TM": "™", "tm": "™", "SM": "℠"}
# The endings of ordinals and abbreviations (1st, 2e, Mme, 3ro, 4de, 5ος), which are typed on the
# line where there is no formatting. Endings in Cyrillic are matched by their script.
_ENDINGS = frozenset(
    """st nd rd th e es er ers re res ère ères ere ème èmes eme ième ièmes è me mes nde lle lles
    r rs gr ie ies te os as era ero ra ro do da mo ma vo va no na to ta de ste ter ten tes lea
    ú ydd fed ος ο η ου ης ων ός ή""".split()
)
_is_cyrillic_ending = regex.compile(r"-?\p{Cyrillic}{1,3}").fullmatch
# Brackets set the text apart already, and so do marks such as ®, * and †.
_needs_no_marking = regex.compile(r"\[.*\]|[^\w\p{Sm}–-]+").fullmatch
# Small print is sometimes made by raising it. Two words, or one longer than any index, are that.
_is_prose = regex.compile(r"[\p{L}\p{M}]{2}\W*\s[\p{L}\p{M}]{2}|[\p{L}\p{M}]{16}").search
_is_one_term = regex.compile(r"\w+(?:[.,]\d+)?|.").fullmatch


def superscript(text: str) -> str:
    """Writes raised text of a sentence.

    Examples:
        >>> [superscript(text) for text in ("6", "-1", "st", "1/q", "®")]
        ['⁶', '⁻¹', 'st', '^(1/q)', '®']
    """
    word = text.strip()
    if word in _SIGNS:
        return text.replace(word, _SIGNS[word])
    if word.lower().rstrip(".") in _ENDINGS or _is_cyrillic_ending(word):
        return text
    return exponent(text)


def exponent(text: str) -> str:
    """Writes raised text of a formula, where letters are never an ordinal's ending."""
    return _shifted(text, _SUPERSCRIPTS, "^")


def subscript(text: str) -> str:
    """Writes lowered text.

    Examples:
        >>> [subscript(text) for text in ("2", "max", "eff")]
        ['₂', 'ₘₐₓ', '_eff']
    """
    return _shifted(text, _SUBSCRIPTS, "_")


def _shifted(text: str, forms: dict[str, str], operator: str) -> str:
    """Uses Unicode's forms if every character has one, and else `operator`, as in TeX."""
    core = text.strip()
    if not core or _needs_no_marking(core):
        return text
    if _is_prose(core):
        shifted = f" {core}"
    elif all(character in forms or character in forms.values() for character in core):
        shifted = "".join(forms.get(character, character) for character in core)
    elif _is_one_term(core):
        shifted = f"{operator}{core}"
    else:
        shifted = f"{operator}({core})"
    return text.replace(core, shifted, 1)
