"""Seeded property test: words in many scripts, with symbols, come back from every format."""

import random
import string
from html import escape
from typing import NamedTuple

import pytest
import regex

from tests.formats import document_files as files

ALPHABETS = [
    "abcdefghijklmnopqrstuvwxyzäßçőłğıệ",
    "абвгдежзийклмнопрстуфхцчшщыэюяії",
    "αβγδεζηθικλμνξοπρστυφχψωάς",
    "ابتثجحخدذرزسشصضطظعغفقكلمنهويپچ",
    "אבגדהוזחטיכלמנסעפצקרשת",
    "աբգդեզէըթժիլխծկհ",
    "აბგდევზთიკლმნოპ",
    "ሀለሐመሠረሰቀበተ",
    ["क", "क्षि", "त्र", "र्मा", "ज़ो", "हूँ"],
    ["ক", "ক্ষ", "কো", "ন্ত্র", "য়া"],
    ["க", "கொ", "ழ்", "ஸ்ரீ"],
    ["ก", "น้ำ", "ที่", "เป็", "ใจ"],
    ["ខ្មែ", "រ", "ភា", "សា"],
    ["မြ", "န်", "မာ", "စာ"],
    "河流经三个城镇農民𠮷",
    "あいうえおカタナー",
    "한국어문장을씁니다",
]
# Each means something in one of the formats, or is easily lost.
SYMBOLS = [
    *"5µg −20 °C ±2 ≤0.5 €9,99 100% ½ № → ✓ 😊 👩‍💻 1984 42".split(),
    *"R&D &amp; a<b c>d <name> x_y_z".split(),
    *"2*3*4 C:\\New\\home #1 a|b {0} %s a[i] file(s)".split(),
    *"«so» می\u200cخواهم e\u0301 10:30 --> ~5".split(),
]
SCRIPTS = {
    "sup": str.maketrans(string.digits, "⁰¹²³⁴⁵⁶⁷⁸⁹"),
    "sub": str.maketrans(string.digits, "₀₁₂₃₄₅₆₇₈₉"),
}
UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}ー\p{Thai}\p{Khmer}\p{Myanmar}]"
OPTIONAL_SPACE = regex.compile(f"(?<={UNSPACED}) | (?={UNSPACED})")
SYMBOL_FONT = {"m": "μ", "W": "Ω", "\uf0b3": "≥", "\uf02d": "−", "\uf0b0": "°"}


class Run(NamedTuple):
    text: str
    kind: str = "plain"

    def shown(self):
        if self.kind in SCRIPTS:
            return self.text.translate(SCRIPTS[self.kind])
        return {"symbol": SYMBOL_FONT.get(self.text), "hidden": ""}.get(self.kind, self.text)


def random_word(rng):
    return "".join(rng.choices(rng.choice(ALPHABETS), k=rng.randint(2, 7)))


def random_paragraph(rng, kinds):
    """Returns the runs of a sentence. As in an editor's files, they end anywhere in a word."""
    runs = [Run(random_word(rng))]
    for _ in range(rng.randint(3, 12)):
        word = rng.choice(SYMBOLS) if rng.random() < 0.3 else random_word(rng)
        kind = rng.choice(["plain", "plain", *kinds])
        if kind == "bold":
            word, cut = random_word(rng), rng.randint(1, 2)
            runs += [Run(f" {word[:cut]}"), Run(word[cut:] or word, kind)]
        elif kind in SCRIPTS:
            runs += [Run(f" {rng.randint(1, 99)}"), Run(str(rng.randint(0, 99)), kind)]
        elif kind == "symbol":
            runs += [Run(" "), Run(rng.choice(list(SYMBOL_FONT)), kind)]
        else:
            runs.append(Run(f" {word}", kind))
    return [*runs, Run(f" {random_word(rng)}.")]


def as_docx(paragraphs):
    properties = {
        "plain": "",
        "bold": "<w:b/>",
        "sup": '<w:vertAlign w:val="superscript"/>',
        "sub": '<w:vertAlign w:val="subscript"/>',
        "symbol": '<w:rFonts w:ascii="Symbol" w:hAnsi="Symbol"/>',
        "hidden": "<w:vanish/>",
    }
    return files.docx_file(
        "".join(
            files.paragraph(*(files.run(text, properties[kind]) for text, kind in runs))
            for runs in paragraphs
        )
    )


def as_odt(paragraphs):
    properties = {
        "sup": 'style:text-position="super 58%"',
        "sub": 'style:text-position="sub 58%"',
        "symbol": 'fo:font-family="Symbol"',
        "hidden": 'text:display="none"',
    }
    body = "".join(
        f"<text:p>{''.join(files.span(*run) for run in runs)}</text:p>" for runs in paragraphs
    )
    return files.odt_file(body, "".join(files.odt_style(*item) for item in properties.items()))


def as_tags(runs, escaped=escape):
    templates = {
        "plain": "{}",
        "bold": "<b>{}</b>",
        "sup": "<sup>{}</sup>",
        "sub": "<sub>{}</sub>",
        "symbol": '<span style="font-family: Symbol">{}</span>',
        "hidden": '<span hidden="">{}</span>',
    }
    return "".join(templates[kind].format(escaped(text)) for text, kind in runs)


def as_page(paragraphs):
    return files.xhtml_page("".join(f"<p>{as_tags(runs)}</p>" for runs in paragraphs))


def as_markdown(paragraphs):
    # Only what an author would escape: asterisks and angle brackets are typed as they are.
    return "\n\n".join(
        as_tags(runs, lambda text: text.replace("&", "&amp;")) for runs in paragraphs
    )


def as_subtitles(paragraphs, extension):
    escaped = escape if extension == "vtt" else lambda text: text.replace("&amp;", "&amp;amp;")
    cues = []
    for runs in paragraphs:
        words = as_tags(runs, escaped).split(" ")
        lines = [" ".join(words[start : start + 2]) for start in range(0, len(words), 2)]
        cues += ["\n".join(lines[start : start + 2]) for start in range(0, len(lines), 2)]
    return files.subtitle_file(cues, extension)


WRITERS = {
    "docx": as_docx,
    "odt": as_odt,
    "html": as_page,
    "xhtml": as_page,
    "epub": lambda paragraphs: files.epub_file(
        {f"{number}.xhtml": as_page([runs]) for number, runs in enumerate(paragraphs)}
    ),
    "md": as_markdown,
    "srt": lambda paragraphs: as_subtitles(paragraphs, "srt"),
    "vtt": lambda paragraphs: as_subtitles(paragraphs, "vtt"),
}


@pytest.mark.parametrize("extension", WRITERS)
@pytest.mark.parametrize("seed", range(10))
def test_every_word_comes_back_in_order(extension, seed, tmp_path):
    rng, is_subtitles = random.Random(seed), extension in ("srt", "vtt")
    kinds = ["bold", "sup", "sub"] if is_subtitles else ["bold", "sup", "sub", "symbol", "hidden"]
    paragraphs = [random_paragraph(rng, kinds) for _ in range(20)]
    content = WRITERS[extension](paragraphs)
    path = tmp_path / f"a.{extension}"
    if isinstance(content, str):
        content = content.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    path.write_bytes(content)
    texts, _ = files.read_file(path)
    expected = ["".join(run.shown() for run in runs) for runs in paragraphs]
    if is_subtitles:
        # Lines in scripts without spaces are joined without one.
        assert OPTIONAL_SPACE.sub("", " ".join(texts)) == OPTIONAL_SPACE.sub("", " ".join(expected))
    else:
        assert texts == expected
