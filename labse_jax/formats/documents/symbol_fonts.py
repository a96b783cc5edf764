"""Fonts that draw other characters than those stored: an "m" in the Symbol font is a μ.

A program stores such a character by its one-byte code, or by that code plus 0xF000, which is in
Unicode's private use area.
"""

import functools
import re

# Stands for a glyph that has no entry here.
UNKNOWN = "\0"
_PRIVATE_OFFSET = 0xF000
_has_private_code = re.compile("[\uf020-\uf0ff]").search


def _table(rows: dict[int, str]) -> dict[int, str]:
    """Maps both forms of each code. `rows` has runs of characters by the code of the first."""
    glyphs = dict.fromkeys(range(0x21, 0x100), UNKNOWN)
    for first, characters in {0x20: " ", **rows}.items():
        glyphs.update(enumerate(characters, first))
    private = {_PRIVATE_OFFSET + code: glyph for code, glyph in glyphs.items()}
    # A no-break space is a space in any font.
    return glyphs | private | {0xA0: " "}


# Adobe's Symbol encoding, less the pieces from which tall brackets are built.
_SYMBOL = _table(
    {
        0x21: "!∀#∃%&∋()∗+,−./0123456789:;<=>?",
        0x40: "≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_",
        0x60: "‾αβχδεφγηιϕκλμνοπθρστυϖωξψζ{|}∼",
        0xA0: "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵",
        0xC0: "ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓",
        0xE0: "◊⟨®©™∑",
        0xF1: "⟩∫⌠⎮⌡",
    }
)
# Whoever types a micro sign means it, although the font has ∝ at that code.
_SYMBOL[ord("µ")] = "µ"
_WINGDINGS = _table(
    {
        0x21: "🖉✂✁👓🕭🕮🕯☎✆✉🖃📪📫📬📭📁📂📄🗏🗐🗄⌛⌨🖰🖲🖳🖴🖫🖬✇✍",
        0x40: "🖎✌👌👍👎☜☞☝☟🖐☺😐☹💣☠⚐🏱✈☼💧❄🕆✞🕈✠✡☪☯🕉☸♈♉",
        0x60: "♊♋♌♍♎♏♐♑♒♓&&●❍■□□❑❒⬧⧫◆❖⬥⌧⮹⌘❀✿❝❞",
        0x80: "⓪①②③④⑤⑥⑦⑧⑨⑩⓿❶❷❸❹❺❻❼❽❾❿",
        0x9E: "·•▪○○○◉◎❍▪☐",
        0xAA: "✦★✶✴✹✵",
        0xD5: "⌫⌦⮘➢",
        0xDF: "←→↑↓↖↗↙↘⬅➔⬆⬇",
        0xEF: "⇦⇨⇧⇩⬄⇳",
        0xFB: "✗✓☒☑",
    }
)
_DINGBATS = _table(
    {
        0x21: "✁✂✃✄☎✆✇✈✉☛☞✌✍✎✏✐✑✒✓✔✕✖✗✘✙✚✛✜✝✞✟",
        0x48: "★",
        0x6C: "●❍■❏❐❑❒▲▼◆❖",
        0xA8: "♣♦♥♠①②③④⑤⑥⑦⑧⑨⑩❶❷❸❹❺❻❼❽❾❿",
        0xD4: "➔→↔↕",
    }
)
_TABLES = {
    "symbol": _SYMBOL,
    "symbolmt": _SYMBOL,
    "symbolps": _SYMBOL,
    "standardsymbolsl": _SYMBOL,
    "standardsymbolsps": _SYMBOL,
    "wingdings": _WINGDINGS,
    "wingdings2": _table({0x4F: "✗✓☒☑☒☒", 0xA3: "☐"}),
    "wingdings3": _table({}),
    "webdings": _table({}),
    "zapfdingbats": _DINGBATS,
    "itczapfdingbats": _DINGBATS,
    "monotypesorts": _DINGBATS,
}
# Pasted text keeps its private codes and loses its font. Those are Symbol's, except for the
# faces, bullets, arrows and ticks that Word itself inserts from Wingdings.
_WITHOUT_FONT = {code: glyph for code, glyph in _SYMBOL.items() if code > _PRIVATE_OFFSET} | {
    code: _WINGDINGS[code]
    for code in (0xF04A, 0xF04C, 0xF0A7, 0xF0D8, 0xF0E0, 0xF0E8, 0xF0FB, 0xF0FC, 0xF0FD, 0xF0FE)
}


@functools.lru_cache(maxsize=256)
def symbol_font(families: str) -> str:
    """Returns the key of the first font in a CSS-like list if it is a symbol font, else ""."""
    name = re.sub(r"[\W_]|regular", "", re.split("[,;]", families)[0].lower())
    return name if name in _TABLES else ""


def to_unicode(text: str, font: str) -> str:
    """Returns the characters that `text` shows in `font`, which is a result of `symbol_font`."""
    if font:
        return text.translate(_TABLES[font])
    if not text.isascii() and _has_private_code(text):
        return text.translate(_WITHOUT_FONT)
    return text
