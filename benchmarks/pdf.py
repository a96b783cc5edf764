"""NTREX printed to PDF by Chromium and LibreOffice, and read again.

python benchmarks/pdf.py ntrex DATA FOLDER        # the share of words that come back in order
python benchmarks/pdf.py libraries DATA FOLDER    # the same for other libraries, if installed
python benchmarks/pdf.py legibility DATA FOLDER   # the tokenizer's check, on sound and garbled text
"""

import argparse
import html
import importlib
import logging
import os
import random
import statistics
import subprocess
import tempfile
import time
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import regex

from labse_jax.display.tables import markdown_table
from labse_jax.formats.documents import pdf
from labse_jax.formats.lines import read_lines

LANGUAGES = ("arb", "fas", "heb", "hin", "ben", "tha", "jpn", "deu")
LINES_IN_A_PARAGRAPH = 4
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}"
_RIGHT_TO_LEFT = regex.compile(r"[\p{Bidi_Class=R}\p{Bidi_Class=AL}]")
_ODF = "urn:oasis:names:tc:opendocument:xmlns:"
_OFFICE_DOCUMENT = """<?xml version="1.0" encoding="UTF-8"?>
<office:document xmlns:office="{odf}office:1.0" xmlns:text="{odf}text:1.0"
 xmlns:style="{odf}style:1.0" xmlns:fo="{odf}xsl-fo-compatible:1.0"
 office:mimetype="application/vnd.oasis.opendocument.text"><office:automatic-styles>
<style:page-layout style:name="L"><style:page-layout-properties fo:page-width="21cm"
 fo:page-height="29.7cm" fo:margin="2cm" style:writing-mode="{page_mode}"/></style:page-layout>
<style:style style:name="P" style:family="paragraph">
<style:paragraph-properties fo:margin-bottom="0.3cm" {paragraph}/><style:text-properties {text}/>
</style:style></office:automatic-styles><office:master-styles>
<style:master-page style:name="Standard" style:page-layout-name="L"/></office:master-styles>
<office:body><office:text>{body}</office:text></office:body></office:document>"""

Row = dict[str, object]


def print_with_chromium(
    paragraphs: Sequence[str], path: Path, font: str = "", vertical: bool = False
) -> None:
    style = f"font-family: '{font}';" if font else ""
    if vertical:
        style += "writing-mode: vertical-rl"
    direction = "rtl" if _is_right_to_left(paragraphs) else "ltr"
    body = "".join(f"<p>{html.escape(text)}</p>" for text in paragraphs)
    source = path.with_suffix(".html").resolve()
    page = f'<!doctype html><meta charset=utf-8><body dir={direction} style="{style}">{body}'
    source.write_text(page, "utf-8")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as profile:
        command = ["chromium", "--headless", "--disable-gpu", "--disable-quic", "--no-first-run"]
        command += ["--disable-background-networking", "--disable-component-update"]
        command += ["--disable-sync", f"--user-data-dir={profile}", "--no-pdf-header-footer"]
        if os.geteuid() == 0:
            command.append("--no-sandbox")
        command += [f"--print-to-pdf={path}", source.as_uri()]
        subprocess.run(command, check=True, capture_output=True)


def print_with_libreoffice(
    paragraphs: Sequence[str], path: Path, font: str = "", vertical: bool = False
) -> None:
    families = ("fo:font-family", "style:font-family-complex", "style:font-family-asian")
    right_to_left = 'style:writing-mode="rl-tb" fo:text-align="end"'
    document = _OFFICE_DOCUMENT.format(
        odf=_ODF,
        page_mode="tb-rl" if vertical else "lr-tb",
        paragraph=right_to_left if _is_right_to_left(paragraphs) else "",
        text=" ".join(f'{family}="{font}"' for family in families) if font else "",
        body="".join(f'<text:p text:style-name="P">{html.escape(x)}</text:p>' for x in paragraphs),
    )
    source = path.with_suffix(".fodt").resolve()
    source.write_text(document, "utf-8")
    profile = f"-env:UserInstallation={(source.parent / 'profile').as_uri()}"
    command = ["soffice", profile, "--headless", "--convert-to", "pdf", source.name]
    subprocess.run(command, cwd=source.parent, check=True, capture_output=True)


PRINTERS = {"Chromium": print_with_chromium, "LibreOffice": print_with_libreoffice}


def _is_right_to_left(paragraphs: Sequence[str]) -> bool:
    text = "".join(paragraphs)
    return 3 * len(_RIGHT_TO_LEFT.findall(text)) > len(text)


def words(text: str) -> list[str]:
    """With their punctuation. In scripts without spaces, each grapheme cluster is a word."""
    visible = unicodedata.normalize("NFC", regex.sub(r"\p{Cf}", "", text))
    return regex.findall(rf"(?=[{_UNSPACED}])\X|[^\s{_UNSPACED}]+", visible)


def percent_in_order(expected: str, found: str) -> float:
    """The longest common subsequence of words, as a percentage of the longer text.

    It is computed with bit vectors, one bit for each expected word.
    """
    wanted, got = words(expected), words(found)
    positions: dict[str, int] = defaultdict(int)
    for index, word in enumerate(wanted):
        positions[word] |= 1 << index
    every_word = (1 << len(wanted)) - 1
    unmatched = every_word
    for word in got:
        matches = unmatched & positions[word]
        unmatched = ((unmatched + matches) | (unmatched - matches)) & every_word
    return 100 * (len(wanted) - unmatched.bit_count()) / max(len(wanted), len(got))


def ntrex_files(data: Path) -> dict[str, Path]:
    paths = sorted((data / "ntrex").glob("*/newstest2019-*"))
    return {path.name.split(".")[1]: path for path in paths}


def ntrex_paragraphs(data: Path, language: str, count: int | None = None) -> list[str]:
    """The last `count` lines, or all of them, with four to a paragraph."""
    lines = [" ".join(line.split()) for line in read_lines(str(ntrex_files(data)[language]))]
    lines = lines[-count:] if count else lines
    separator = "" if language.startswith(("jpn", "zho", "yue")) else " "
    starts = range(0, len(lines), LINES_IN_A_PARAGRAPH)
    return [separator.join(lines[start : start + LINES_IN_A_PARAGRAPH]) for start in starts]


def read_with_labse_jax(path: Path) -> str:
    return "\n".join(unit.text for unit in pdf.read(path.read_bytes(), Counter()))


def _printed(options: argparse.Namespace) -> Iterator[tuple[str, str, Path, str]]:
    """Yields the language and font, the program, the file and its text. Files are reused."""
    options.folder.mkdir(parents=True, exist_ok=True)
    for name in options.languages:
        language, _, font = name.partition(":")
        paragraphs = ntrex_paragraphs(options.data, language, options.lines)
        for program, print_with in PRINTERS.items():
            layout = "vertical" if options.vertical else "horizontal"
            path = options.folder / f"{language}-{font}-{len(paragraphs)}-{layout}-{program}.pdf"
            if not path.exists():
                print_with(paragraphs, path, font, options.vertical)
            yield name, program, path, "\n".join(paragraphs)


def ntrex(options: argparse.Namespace) -> Iterator[Row]:
    rows: dict[str, Row] = {}
    for name, program, path, text in _printed(options):
        row = rows.setdefault(name, {"language": name, "words": len(words(text))})
        try:
            row[program] = f"{percent_in_order(text, read_with_labse_jax(path)):.2f}"
        except ValueError as error:
            row[program] = f"refused: {str(error).partition(';')[0]}"
    yield from rows.values()


def _other_libraries() -> dict[str, Callable[[Path], str]]:
    def pdfium(path: Path) -> str:
        document = importlib.import_module("pypdfium2").PdfDocument(path)
        return "\n".join(page.get_textpage().get_text_range() for page in document)

    def pdfminer(path: Path) -> str:
        return importlib.import_module("pdfminer.high_level").extract_text(path)

    def pypdf(path: Path) -> str:
        pages = importlib.import_module("pypdf").PdfReader(path).pages
        return "\n".join(page.extract_text() for page in pages)

    def pdf_oxide(path: Path) -> str:
        document = importlib.import_module("pdf_oxide").PdfDocument(str(path))
        return "\n".join(map(document.extract_text, range(document.page_count())))

    def docling_parse(path: Path) -> str:
        parser = importlib.import_module("docling_parse.pdf_parser").DoclingPdfParser("fatal")
        pages = parser.load(str(path)).iterate_pages()
        return "\n".join(line.text for _, page in pages for line in page.textline_cells)

    def playa(path: Path) -> str:
        with importlib.import_module("playa").open(path) as document:
            return "\n".join(page.extract_text() for page in document.pages)

    readers = (pdfium, pdfminer, pypdf, pdf_oxide, docling_parse, playa)
    return {reader.__name__: reader for reader in readers}


def libraries(options: argparse.Namespace) -> Iterator[Row]:
    logging.disable(logging.ERROR)
    files = [(f"{name}, {program}", path, text) for name, program, path, text in _printed(options)]
    for path in sorted((options.data / "raw/pdf").glob("*.pdf")):
        for expected in (path.with_suffix(".pdf.txt"), path.with_suffix(".md")):
            if expected.exists():
                files.append((path.stem, path, expected.read_text("utf-8")))
    readers = {"labse-jax": read_with_labse_jax, **_other_libraries()}
    seconds: dict[str, float] = defaultdict(float)
    for name, path, text in files:
        row: Row = {"file": name}
        for library, read in readers.items():
            try:
                start = time.process_time()
                found = read(path)
                seconds[library] += time.process_time() - start
                row[library] = percent_in_order(text, found)
            except ModuleNotFoundError:
                row[library] = None
        yield row
    yield {"file": "processor seconds", **seconds}


def _reversed_words(text: str) -> str:
    return regex.sub(r"[\p{L}\p{M}]+", lambda word: word[0][::-1], text)


def _exchanged_letters(text: str) -> str:
    letters = sorted(set(filter(str.isalpha, text.lower())))
    others = random.Random(0).sample(letters, len(letters))
    return text.lower().translate(dict(zip(map(ord, letters), others, strict=True)))


def legibility(options: argparse.Namespace) -> Iterator[Row]:
    """Passages of 3, 10, 40 and 200 lines, in every language of NTREX and FLORES."""
    from huggingface_hub import hf_hub_download

    from labse_jax.corpus import legibility as check
    from labse_jax.tokens.tokenizer import Tokenizer

    tokenizer = Tokenizer.read(hf_hub_download("sentence-transformers/LaBSE", "tokenizer.json"))
    paths = [*ntrex_files(options.data).values(), *(options.data / "flores-half").glob("*.gz")]
    sound, long_passages = [], []
    for path in paths:
        lines = list(read_lines(str(path)))
        for length, stride in ((3, 40), (10, 70), (40, 100), (200, 500)):
            starts = range(0, len(lines) - length, stride)
            sound += ["\n".join(lines[start : start + length]) for start in starts]
        long_passages.append("\n".join(lines[100:140]))
    for name, passages, measure in (
        ("sound", sound, "reversed"),
        ("sound", sound, "shuffled"),
        ("words reversed", map(_reversed_words, long_passages), "reversed"),
        ("letters exchanged", map(_exchanged_letters, long_passages), "shuffled"),
    ):
        scores = {x: getattr(check.legibility([x], tokenizer), measure) for x in passages}
        judged = {passage: score for passage, score in scores.items() if score is not None}
        yield {
            "text": name,
            "measure": measure,
            "passages": len(judged),
            "lowest": f"{min(judged.values()):.2f}",
            "median": f"{statistics.median(judged.values()):.2f}",
            "refused": len([x for x in judged if check.why_illegible([x], tokenizer)]),
        }


if __name__ == "__main__":
    tables = {table.__name__: table for table in (ntrex, libraries, legibility)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("table", choices=tables)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--languages", nargs="+", default=LANGUAGES, help="CODE or CODE:FONT")
    parser.add_argument("--lines", type=int, help="prints only so many lines, from the end")
    parser.add_argument("--vertical", action="store_true")
    arguments = parser.parse_args()
    print(markdown_table(list(tables[arguments.table](arguments))))
