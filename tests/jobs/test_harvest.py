import itertools
from pathlib import Path

import pytest

import labse_jax
from labse_jax.corpus.sites import host_of, language_in_address, site_of, without_languages
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_rows
from labse_jax.formats.sources import parse_source
from labse_jax.inference.text_embedder import TextEmbedder
from tests.corpus.pages import html, warc_record
from tests.dictionary import sentences

FOOTER, *TEXT = sentences(61)
PAGES = [TEXT[start : start + 6] for start in range(0, 60, 6)]
MENUS = {"en": ("Home", "Next"), "de": ("Start", "Weiter"), "fr": ("Accueil", "Suivant")}
# The pages that each language has.
PRESENT = {"en": range(9), "de": range(1, 10), "fr": range(5)}


def page(number, code, translated=6):
    texts = [row[code if at < translated else "en"] for at, row in enumerate(PAGES[number])]
    return html([*texts, FOOTER[code]], MENUS[code])


def address(number, code):
    return f"p{(7 * number + 31 * ord(code[0])) % 1009}"


def write_crawl(path):
    records = (
        warc_record(page(number, code), True, path=address(number, code))
        for code, numbers in PRESENT.items()
        for number in numbers
    )
    Path(path).write_bytes(b"".join(records))
    return path


@pytest.fixture
def harvest(dictionary_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*inputs, **options):
        options = {"languages": "en,de,fr", "output": "out", "model": dictionary_folder} | options
        return labse_jax.jobs.corpus_harvest(inputs, **options)

    return run


def rows_of(spec):
    return [(*row.texts, *row.others) for row in read_rows(parse_source(spec, 2), Reading())]


def save(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(content, "utf-8")


def test_pages_are_paired_by_content_and_a_footer_is_kept_once(harvest):
    result = harvest(write_crawl("crawl.warc.gz"))
    for code in ("de", "fr"):
        shared = [number for number in PRESENT[code] if number in PRESENT["en"]]
        found = rows_of(f"en-{code}=out/en-{code}.tsv")
        assert [row[0] for row in found].count(FOOTER["en"]) == 1
        assert {(*row[:2], *row[3:]) for row in found if row[0] != FOOTER["en"]} == {
            (row["en"], row[code], *(f"https://example.org/{address(n, x)}" for x in ("en", code)))
            for n in shared
            for row in PAGES[n]
        }
        assert result.facts[f"en-{code}: pairs of pages"] == len(shared)
    assert Path("out/en-de.tsv").read_text().startswith("en\tde\tscore\tsource_url\ttarget_url\n")
    assert rows_of("out/en-de.tsv") == rows_of("en-de=out/en-de.tsv")
    assert "example.org" in Path("out/report.html").read_text() and not Path("out.work").exists()


def test_a_student_made_from_the_crawl_pairs_the_same_pages(harvest):
    crawl = write_crawl("crawl.warc.gz")
    harvest(crawl)
    whole = {row[3:] for row in rows_of("en-de=out/en-de.tsv")}
    harvest(crawl, screen="auto")
    assert {row[3:] for row in rows_of("en-de=out/en-de.tsv")} == whole


def test_pages_without_a_partner_are_not_encoded_in_full(harvest, monkeypatch):
    encoded, tokenised = [], TextEmbedder.tokenised
    monkeypatch.setattr(
        TextEmbedder, "tokenised", lambda self, x: encoded.extend(x) or tokenised(self, x)
    )
    harvest(write_crawl("crawl.warc.gz"))
    assert 0 < sum(row["de"] in encoded for row in PAGES[9]) <= 4


@pytest.mark.parametrize("kind", ["tsv", "tmx", "parquet"])
def test_a_mirror_gives_the_translated_parts_of_its_pages(harvest, kind):
    for number in range(5):
        save(f"mirror/www.example.org/{number}.html", page(number, "en"))
        save(f"mirror/de.example.org/{number}.html", page(number, "de", translated=2 + number))
        save(f"mirror/other.net/{number}.html", page(number + 5, "de"))
    save("mirror/www.example.org/style.css", "p { color: red }")
    result = harvest("mirror", languages="en,de", format=kind)
    expected = [row for number in range(5) for row in PAGES[number][: 2 + number]]
    found = rows_of(f"en-de=out/en-de.{kind}")
    assert {row[:2] for row in found} == {(x["en"], x["de"]) for x in (*expected, FOOTER)}
    assert "mirror/de.example.org/0.html" in (
        Path("out/en-de.tmx").read_text() if kind == "tmx" else found[0]
    )
    assert result.facts["Sites"] == 2
    assert result.facts["Left out: files that are no pages or documents"] == 1


def test_hreflang_decides_between_pages_that_are_alike(harvest):
    for name in "abc":
        link = f"<link rel=alternate hreflang=de href=de-{name}{name}.html>" if name == "b" else ""
        save(f"site/{name}.html", page(0, "en").replace("</title>", f"</title>{link}") + name * 2)
    save("site/de-bb.html", page(0, "de"))
    harvest("site", languages="en,de")
    assert {row[3] for row in rows_of("en-de=out/en-de.tsv")} == {"site/b.html"}


def test_folders_of_text_and_a_second_run_give_the_same_bytes(harvest):
    for code in ("en", "de"):
        for number in range(3):
            save(f"docs/{address(number, code)}.txt", "\n\n".join(x[code] for x in PAGES[number]))
    harvest("docs", languages="en,de", workdir="work")
    first = Path("out/en-de.tsv").read_bytes()
    for path in [*Path("work/groups").iterdir()][:2]:
        path.unlink()
    harvest("docs", languages="en,de", workdir="work")
    assert Path("out/en-de.tsv").read_bytes() == first and first.count(b"\n") == 19


def test_a_site_in_one_language_gives_empty_files_and_markup_stays_text(harvest):
    Path("a.warc").write_bytes(warc_record(page(0, "en"), site="<b>.org") + b"WARC/1.0\r\nbroken")
    result = harvest("a.warc")
    assert result.rows == 0 and result.facts["Left out: damaged records"] == 1
    assert "<b>" not in Path("out/report.html").read_text()


def test_mistakes_are_refused(harvest):
    save("pairs.tsv", "a\tb\n")
    with pytest.raises(labse_jax.UserError, match="two or more different"):
        harvest("pairs.tsv", languages="en,eng")
    with pytest.raises(labse_jax.UserError, match="is no WARC"):
        harvest("pairs.tsv")


@pytest.mark.parametrize(
    ("english", "german"),
    [
        ("https://www.shop.com/en-US/a/b.html", "http://shop.com/de_DE/a/b.html"),
        ("https://shop.com/a?id=3", "https://de.shop.com/a?id=3"),
        ("https://shop.com/a?id=3&lang=en", "https://shop.com/a?lang=de&id=3"),
        ("docs/guide.en.pdf", "docs/guide.de.pdf"),
    ],
)
def test_addresses_of_translations_meet(english, german):
    languages = {"en", "de"}
    assert without_languages(english, languages) == without_languages(german, languages)
    assert site_of(host_of(english), languages) == site_of(host_of(german), languages)


def test_a_switcher_to_the_home_page_misleads_nothing_and_the_output_may_hold_the_input(harvest):
    for number, code in itertools.product(range(6), ("en", "de")):
        home = address(0, "de" if code == "en" else "en")
        link = f"</title><link hreflang=x href={home}.html>"
        save(f"site/{address(number, code)}.html", page(number, code).replace("</title>", link))
    for _ in range(2):
        facts = harvest("site", languages="en,de", output=".", workdir="work").facts
        assert (facts["Pages read"], facts["en-de: pairs of pages"]) == (12, 6)


def test_an_address_gives_its_whole_language_tag():
    for name in ("docs/a.pt-BR.html", "https://shop.com/a?lang=pt-BR", "pt-BR/a.html"):
        assert language_in_address(name, {"pt"}) == "pt-BR"
