"""A small file that would take minutes or gigabytes is refused before it is parsed."""

import random
import time

import pytest

from labse_jax.formats.documents import packages
from tests.formats.document_files import (
    docx_file,
    epub_file,
    odt_file,
    read,
    xhtml_page,
    zipped,
)
from tests.samples import CASES

LAUGHS = "".join(f'<!ENTITY e{n + 1} "{f"&e{n};" * 10}">' for n in range(10))
BOMBS = {
    "paragraphs.docx": lambda: docx_file("<w:p/>" * 10_000_000),
    "paragraphs.odt": lambda: odt_file("<text:p/>" * 4_000_000),
    "paragraphs.epub": lambda: epub_file({"a.xhtml": xhtml_page("<p/>" * 10_000_000)}),
    "chapters.epub": lambda: epub_file({f"{n}.html": "<p/>" * 100_000 for n in range(100)}),
    "paragraphs.html": lambda: "<p>" * 10_000_000,
    "lines.md": lambda: "a\n\n" * 5_000_000,
    "spaces.odt": lambda: zipped({"content.xml": b" " * (65 << 20)}),
    "deep.docx": lambda: docx_file("<w:sdt>" * 300 + "</w:sdt>" * 300),
    "deep.html": lambda: "<div></span>" * 100_000,
    "deep.md": lambda: ">" * 100 + " a",
    "entities.xhtml": lambda: f'<!DOCTYPE html [<!ENTITY e0 "ha">{LAUGHS}]><html>&e10;</html>',
}


@pytest.mark.parametrize("name", BOMBS)
def test_a_bomb_is_refused_within_seconds(name):
    content = BOMBS[name]()
    start = time.process_time()
    with pytest.raises(ValueError, match=r"limit|amplification"):
        read(name.partition(".")[2], content)
    assert time.process_time() - start < 5


def test_the_parts_of_a_package_share_one_limit(monkeypatch):
    monkeypatch.setattr(packages, "MAX_TOTAL_MIB", 1)
    with pytest.raises(ValueError, match="limit of 1 MiB"):
        read("epub", epub_file({f"{n}.html": " " * 400_000 for n in range(3)}))


def test_nesting_just_below_the_limits_is_read():
    def nested(start, content, end, depth):
        return start * depth + content + end * depth

    run = "<w:r><w:t>Deep</w:t></w:r>"
    table = nested("<w:tbl><w:tr><w:tc>", f"<w:p>{run}</w:p>", "</w:tc></w:tr></w:tbl>", 82)
    spans = nested("<text:span>", "Deep", "</text:span>", 250)
    math = nested("<mrow>", "<mi>Deep</mi>", "</mrow>", 245)
    for extension, content in [
        ("docx", docx_file(table)),
        ("odt", odt_file(f"<text:p>{spans}</text:p>")),
        ("html", nested("<div>", "Deep", "</div>", 1990) + "<svg>" + "<circle/>" * 3000),
        ("html", "<style>b div div div { display: none }</style>" + "<div>" * 1990 + "Deep"),
        ("html", f"<math>{math}</math>"),
    ]:
        assert read(extension, content)[0] == ["Deep"]


@pytest.mark.parametrize("name", ["styles.docx", "dosage.odt"])
def test_a_damaged_package_is_refused_or_reads_the_same(name):
    whole, extension = (CASES / "documents" / name).read_bytes(), name.partition(".")[2]
    rng, refusals = random.Random(name), 0
    for _ in range(100):
        at = rng.randrange(len(whole))
        try:
            texts, _ = read(extension, whole[:at] + rng.randbytes(2) + whole[at + 2 :])
        except ValueError:
            refusals += 1
        else:
            assert texts == read(extension, whole)[0]
    assert refusals
