import random
from pathlib import Path

import numpy as np
import pytest

import labse_jax
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_rows
from labse_jax.formats.sources import parse_source
from labse_jax.jobs.alignment.task import AlignDocuments
from tests.dictionary import sentences

pytestmark = pytest.mark.slow

ROWS = sentences(30)
ENGLISH, GERMAN = ([row[code] for row in ROWS] for code in ("en", "de"))
HOSTILE = '</script><img src=x onerror="alert(1)"> &amp; <!-- {{ 7 }}\x0b\u2028 مرحبا'


def write(name, lines):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text("\n".join(lines), "utf-8")
    return name


def pairs_in(path):
    return [row.texts for row in read_rows(parse_source(f"en-de={path}", 2), Reading())]


@pytest.fixture
def planted(report, model_folder, monkeypatch):
    """Opens the report of two texts, with groups of these sizes in place of the aligner's."""

    def run(source, target, sizes):
        table = np.array([[*size, 0.9, 0.99 if size == (1, 1) else 0.5] for size in sizes])
        monkeypatch.setattr(AlignDocuments, "run", lambda *_: None)
        monkeypatch.setattr(AlignDocuments, "result", lambda _: table)
        sides = f"en={write('a.txt', source)}", f"de={write('b.txt', target)}"
        labse_jax.jobs.align(*sides, output="out.tsv", model=model_folder)
        report.open("out.tsv.report.html")

    return run


def test_planted_errors_are_mended_by_keyboard_and_survive_a_reload(report, planted):
    target = [*GERMAN[:8], "Werbung.", GERMAN[8].replace("Der", "Dre")]
    sizes = [(1, 1), (2, 2), (1, 0), (0, 1), (2, 1), (1, 2), (1, 1), (0, 1), (1, 1)]
    planted(ENGLISH[:9], target, sizes)
    report.press("n s  n m  n 1  j s  n r")
    report.page.reload()
    report.press("k m u j t Control+a")
    report.page.keyboard.type(GERMAN[8])
    report.press("Enter")
    report.page.reload()
    gold = list(zip(ENGLISH[:9], GERMAN, strict=False))
    report.export("Export TMX", "mended.tmx")
    report.export("Export TSV", "mended.tsv")
    assert pairs_in("mended.tmx") == pairs_in("mended.tsv:2,3") == gold
    assert "0 to look at" in report.page.inner_text("#position")


def test_the_mouse_chooses_edits_and_rejects(report, planted):
    planted(ENGLISH[:3], GERMAN[:3], [(1, 1)] * 3)
    for _ in range(2):
        report.page.locator("#groups").get_by_text(GERMAN[1]).click()
    report.page.fill("textarea", "Eins.\nZwei.")
    report.page.locator("#groups").get_by_text(ENGLISH[2]).click()
    report.page.get_by_role("button", name="Reject").click()
    report.export("Export TSV", "mended.tsv")
    assert pairs_in("mended.tsv:2,3") == [(ENGLISH[0], GERMAN[0]), (ENGLISH[1], "Eins. Zwei.")]


def test_random_regrouping_loses_no_text_and_undo_restores_the_output(report, planted):
    planted(ENGLISH, GERMAN, [(1, 1), (2, 1), (1, 2), (1, 0), (0, 1)] * 6)
    report.press(" ".join(random.Random(0).choices("jjjkms1234uU", k=200)))
    assert report.export("Export TSV", "mixed.tsv") != Path("out.tsv").read_bytes()
    for side, texts in zip(
        zip(*pairs_in("mixed.tsv:2,3"), strict=True), (ENGLISH, GERMAN), strict=True
    ):
        assert " ".join(filter(None, side)) == " ".join(texts)
    report.press("u " * 150)
    assert report.export("Export TSV", "again.tsv") == Path("out.tsv").read_bytes()


@pytest.mark.parametrize(
    "flags", [{}, {"ids": True, "confidence": True, "copies": "flag"}, {"threshold": 0.95}]
)
def test_an_export_without_edits_is_the_commands_output_and_text_stays_text(
    report, dictionary_folder, flags
):
    write("en/a.txt", [*ENGLISH[:5], f"{ENGLISH[5]} {HOSTILE}", "Berlin 2020", *ENGLISH[6:9]])
    write(
        "de/<b>.txt", [*GERMAN[:3], " ".join(GERMAN[3:5]), GERMAN[5], "Berlin 2020", *GERMAN[7:9]]
    )
    write("en/c.txt", [ENGLISH[10], f"{ENGLISH[11]}\t好。", f"好。{ENGLISH[12]}", ENGLISH[13]])
    write("de/d.txt", [GERMAN[10], " ".join(GERMAN[11:13]), GERMAN[13]])
    for kind in ("tsv", "tmx"):
        labse_jax.jobs.align(
            "en=en", "de=de", output=f"out.{kind}", model=dictionary_folder, **flags
        )
    report.open("out.tsv.report.html")
    for kind in ("tsv", "tmx"):
        written = Path(f"out.{kind}").read_bytes()
        assert report.export(f"Export {kind.upper()}", "export") == written and b"belt" in written
    assert HOSTILE in report.page.text_content("#groups") and not report.page.query_selector("img")
    headings = report.page.locator("#groups h3").all_inner_texts()
    assert headings == ["en/a.txt and de/<b>.txt", "en/c.txt and de/d.txt"]


def test_a_long_alignment_draws_one_page_and_fits_a_narrow_screen(report, planted):
    report.page.set_viewport_size({"width": 360, "height": 700})
    texts = [[f"{word} {n}" for n in range(20_001)] for word in ("abc", "مرحبا")]
    planted(*texts, [(1, 1)] * 19_999 + [(2, 2)])
    report.press("n s")
    assert report.page.locator(".group").count() == 100
    assert "Group 20000 of 20,001" in report.page.inner_text("#position")
    assert report.page.evaluate("document.documentElement.scrollWidth") <= 360
    direction = "getComputedStyle(document.querySelector('.side + .side p')).direction"
    assert report.page.evaluate(direction) == "rtl"
    assert report.export("Export TSV", "all.tsv").count(b"\n") == 20_001
