import bisect
import bz2
import gzip
import itertools
import json
import random
import tracemalloc

import pytest
from warcio import ArchiveIterator

from labse_jax.formats.dumps.documents import read_documents
from labse_jax.formats.dumps.pages import read_html
from labse_jax.formats.dumps.wikitext import GAP, extract_prose
from tests.corpus.pages import dump, html, many_sentences, warc_record, wiki_page

TEXTS = many_sentences(5)


@pytest.fixture
def read(tmp_path):
    """Writes a file and reads it back: its non-blank lines, and what was reported as damaged."""

    def run(name, content):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        damage = []
        found = read_documents(str(tmp_path / name), lambda *what: damage.append(": ".join(what)))
        return [line.strip() for page in found for line in page.lines if line.strip()], damage

    return run


def records(compress=False):
    return [warc_record(html([text]), compress) for text in TEXTS]


FORMS = {
    "a.warc": b"".join(records()),
    "a.warc.gz": b"".join(records(compress=True)),
    "whole.gz": gzip.compress(b"".join(records()), mtime=0),
    "plain.wet": b"".join(warc_record(text, kind="text/plain") for text in TEXTS),
    "wiki.bz2": bz2.compress(dump(*map(wiki_page, TEXTS)).encode("utf-16")),
    "wiki.xml": "\ufeff<?xml version='1.0'?>\r\n" + dump(*map(wiki_page, TEXTS)),
    "wiki_00": "".join(f'<doc id="1" title="a>b">\r\n{text}\r\n</doc>\r\n' for text in TEXTS),
    "wiki_01": "\n\n".join(json.dumps({"url": "?curid=1", "text": text}) for text in TEXTS),
    "page": html(TEXTS),
    "a.TXT.gz": gzip.compress(("\ufeff" + "\r\n\r\n".join(TEXTS)).encode(), mtime=0),
}


@pytest.mark.parametrize("name", FORMS)
def test_every_format_gives_the_same_text(name, read):
    assert read(name, FORMS[name]) == (TEXTS, [])


def test_only_pages_that_were_served_are_read_and_in_their_own_encoding(read):
    content = warc_record("<p>Größe".encode("latin-1"), kind="text/html; charset=ISO-8859-1")
    content += warc_record("<meta charset=koi8-r><p>Река".encode("koi8-r"))
    content += warc_record("<p>Gone", status="404 Not Found") + warc_record("P", kind="image/png")
    assert read("a.warc", content) == (["Größe", "Река"], [])


@pytest.mark.parametrize("at", [0, 2, 4])
@pytest.mark.parametrize(
    ("compress", "corrupt"),
    [
        (False, lambda record: record[:-60]),
        (False, lambda record: record.replace(b"Content-Length: ", b"Content-Length: 9")),
        (False, lambda record: record.replace(b"Content-Length", b"Content-Lemgth")),
        (False, lambda record: b"XX" + record[2:]),
        (True, lambda record: record[:-60]),
        (True, lambda record: record[:200] + bytes(9) + record[209:]),
        (True, lambda record: bytes(99) + record[99:]),
        (True, lambda record: b"XX" + record[2:]),
    ],
)
def test_a_damaged_record_is_named_once_and_the_others_are_read(compress, corrupt, at, read):
    parts = records(compress)
    parts[at] = corrupt(parts[at])
    lines, damage = read("a.warc.gz" if compress else "a.warc", b"".join(parts))
    assert lines == TEXTS[:at] + TEXTS[at + 1 :]
    assert len(damage) == 1 and "byte" in damage[0]


@pytest.mark.parametrize("name", FORMS)
def test_no_random_damage_stops_a_reader(name, read):
    generator, whole = random.Random(name), FORMS[name]
    for _ in range(30):
        content = bytearray(whole.encode() if isinstance(whole, str) else whole)
        at = generator.randrange(len(content))
        content[at : at + generator.choice([1, 20, 9999])] = generator.randbytes(
            generator.randrange(4)
        )
        lines, damage = read(name, bytes(content))
        # Compressed data has a checksum, so there nothing is lost without a word.
        assert lines == TEXTS or damage or not name.endswith((".gz", ".bz2"))


def test_a_compressed_archive_that_is_cut_anywhere_within_a_record_says_so(read):
    parts = records(compress=True)[:2]
    ends = list(itertools.accumulate(map(len, parts)))
    for at in range(1, ends[-1] + 1):
        lines, damage = read("a.warc.gz", b"".join(parts)[:at])
        assert lines == TEXTS[: bisect.bisect_right(ends, at)]
        # Cut between two records, it is a sound and shorter archive.
        assert len(damage) == (0 if at in ends else 1)


def test_zeros_at_the_end_are_padding_and_one_cut_member_keeps_its_first_records(read):
    assert read("a.warc.gz", FORMS["a.warc.gz"] + bytes(50_000)) == (TEXTS, [])
    lines, damage = read("a.warc.gz", FORMS["whole.gz"][:-20])
    assert (lines, damage) == (TEXTS[:4], ["compressed byte 0: cut short"])


def test_a_broken_wiki_page_or_json_line_spoils_no_other(read):
    pages = list(map(wiki_page, TEXTS))
    pages[1], pages[3] = pages[1].replace("</ns>", "</n>"), pages[3][:-20]
    lines, damage = read("a.xml", dump(*pages))
    assert lines == TEXTS[::2]
    assert damage == ["page 2: cannot be parsed (mismatched tag)", "page 4: cut short"]
    lines, damage = read("a.jsonl", '{"text": "a"}\n{"te\n{"text": "b"}')
    assert lines == ["a", "b"] and damage[0].startswith("line 2: not JSON")


@pytest.mark.parametrize(
    ("name", "start", "wrap"),
    [
        ("a.warc.gz", b"", warc_record),
        ("a.xml.gz", b"<mediawiki>", lambda text: wiki_page(text).encode()),
        ("a.txt.gz", b"", lambda text: f"{text}\n".encode()),
    ],
)
def test_a_huge_record_is_refused_without_being_held(name, start, wrap, read):
    content = gzip.compress(start + wrap("x" * (100 << 20)) + wrap("Next"), 1)
    tracemalloc.start()
    lines, damage = read(name, content)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert lines == ["Next"] and len(damage) == 1 and "limit of 16 MiB" in damage[0]
    assert peak < 70 << 20


def test_html_is_split_into_main_content_and_boilerplate():
    page = read_html(
        b"""<body class="has-sidebar"><header>Site</header><div class="with-sidebar">
        <p>One <b>bold</b>,\n wrapped &amp; long line of the content.<br>Two<script>x()</script></p>
        <pre>code</pre><div class="protocol">Three</div><div id="siteFooter"><p>Imprint</div>
        <div role="navigation"><nav>Next</nav></div></div>"""
    )
    assert page.lines == ["One bold, wrapped & long line of the content.", "Two", "Three"]
    assert sorted(page.around) == ["Imprint", "Next", "Site"]
    page = read_html(b"<p>Before<main><p>In<aside><a>Beside</a></aside><aside>Box</main>After")
    assert (page.lines, page.around) == (["In", "Box"], ["Beside", "Before", "After"])
    with pytest.raises(ValueError, match="nested deeper"):
        read_html(b"<div>" * 50_000 + b"</div>" * 50_000)


def test_wiki_markup_becomes_prose_and_its_gaps_are_marked():
    markup = """{{Infobox|a=
b}}
== Head ==
'''Ems''' ({{IPA|e}}) is a [[river|stream]]<ref name="a">x {{y}}</ref> in [[Europe]].{{cn}}<ref/>
[[Datei:a.jpg|thumb|A [[b]] c.]][[Category:D]][[fr:E]]<!-- note -->
It is {{convert|5|km}} long&nbsp;[http://example.org here], {{lang|de|ja}}.
* A list item.
{|
| cell
|}"""
    assert [line for line in extract_prose(markup, {"datei", "category"}) if line] == [
        "Ems is a stream in Europe.",
        f"It is {GAP} long\xa0here, ja.",
    ]


def test_only_articles_are_read_from_a_dump(read):
    pages = wiki_page("Talk", 1), wiki_page("R", extra="<redirect/>"), wiki_page("A [[Datei:x|y]]")
    assert read("a.xml", dump(*pages)) == (["A"], [])


def test_public_archives_hold_the_pages_that_warcio_finds(public_data):
    paths = list(public_data.glob("raw/commoncrawl/*/*"))
    assert len(paths) == 6
    for path in paths:
        with path.open("rb") as file:
            expected = sum(
                record.rec_type == "conversion"
                or (record.rec_type == "response" and record.http_headers.get_statuscode() == "200")
                for record in ArchiveIterator(file)
            )
        assert len(list(read_documents(str(path), pytest.fail))) == expected > 0
