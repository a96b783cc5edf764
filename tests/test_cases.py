"""Each file of `tests/cases`, through the command that a user would give it to."""

from pathlib import Path

import numpy as np
import pytest

from labse_jax import SentenceEncoder, UserError, jobs
from labse_jax.formats.lines import read_lines
from tests.samples import CASES

WINDOW = ("Open the window", "Fenster öffnen")
CAT, COST = (
    ("The cat sleeps.", "Die Katze schläft."),
    ("It costs 3.50 euros.", "Es kostet 3,50 Euro."),
)
DOGS = "Dogs must be kept on a lead while they are on board the ship."
HARBOUR = "The harbour was rebuilt after the great storm of that winter."


@pytest.fixture
def run(model_folder, tmp_path, monkeypatch):
    """Gives the cells of each row."""
    monkeypatch.chdir(CASES)

    def rows(job, *inputs, model=model_folder, output="out.tsv", **options):
        job(*inputs, model=model, output=tmp_path / output, **options)
        return [tuple(x.split("\t")) for x in (tmp_path / output).read_text("utf-8").splitlines()]

    return rows


@pytest.mark.parametrize(
    ("spec", "count", "first", "last"),
    [
        ("en-ar=plurals.ar.po", 2, ("One file", "ملف واحد"), ("%d files", "%d ملفات")),
        ("en-zh=plurals.zh.po", 1, ("%d files", "%d 个文件"), None),
        ("en-de=latin1.de.po", 1, WINDOW, None),
        ("en-de=octal.de.po", 1, WINDOW, None),
        ("en-de=strings.xlf", 1, WINDOW, None),
        ("en-de=german-source.po", 2, ("Close the window", "Das Fenster schließen"), None),
        ("regions.tmx", 2, ("Save your work", "Speichern Sie"), WINDOW),
        ("en-de=region-header.csv", 5, CAT, COST),
        ("en-de=two-cell-title.csv", 5, CAT, COST),
        (
            "en-de=line-break.tmx",
            1,
            ("Save your work before you leave", "Speichern Sie bevor Sie gehen"),
            None,
        ),
    ],
)
def test_pairs_are_read_as_their_format_says(run, spec, count, first, last):
    pairs = [row[1:] for row in run(jobs.score, spec)]
    assert (len(pairs), pairs[0]) == (count, first) and last in (None, pairs[-1])


@pytest.mark.parametrize(
    ("name", "cause"),
    [("other-language-header.csv", "the header names .*fr"), ("one-language.txt", "expected 2")],
)
def test_what_is_not_the_named_pairs_is_refused(run, name, cause):
    with pytest.raises(UserError, match=f"{name}, line 1: {cause}"):
        run(jobs.score, f"en-de={name}")


def test_embed_reads_the_text_of_a_table(model_folder, tmp_path):
    jobs.embed(CASES / "id-and-text.csv", model=model_folder, output=tmp_path / "v.npy")
    vectors, expected = np.load(tmp_path / "v.npy"), [CAT[1], COST[1]]
    assert len(vectors) == 5
    np.testing.assert_allclose(
        vectors[::4], SentenceEncoder(model_folder).encode(expected), atol=0.01
    )


def test_a_memory_keeps_the_named_regions(run, tmp_path):
    run(jobs.score, "en_GB-en_US=two-regions.tsv", output="x.tmx")
    assert all(f'"en-{region}"' in (tmp_path / "x.tmx").read_text() for region in ("GB", "US"))
    again = run(jobs.score, f"en_GB-en_US={tmp_path}/x.tmx")
    assert again == run(jobs.score, "en_GB-en_US=two-regions.tsv")


def test_wrapped_chinese_gets_no_space(run):
    rows = run(jobs.align, "zh=wrapped.zh", "zh=wrapped.zh", unwrap=True)
    assert [row[1] for row in rows if row[1]] == ["这座桥是一百年前修建的。"]


def test_speech_stays_with_its_speaker(run):
    rows = run(jobs.align, "ja=quotes.ja", "ja=quotes.ja", split=True)
    assert [row[1] for row in rows if row[1]] == [
        "「もう遅いよ。」と母が言った。",
        "私は急いで家を出た。",
        "「本当ですか？」と彼は聞いた。",
        "誰も答えなかった。",
    ]


@pytest.mark.parametrize(
    ("name", "count", "sentence"),
    [
        ("brotli.warc", 3, HARBOUR),
        ("zstd.warc", 3, HARBOUR),
        ("charset.warc", 3, "Рыбацкие лодки вернулись туда следующей весной."),
        ("frwiki.xml", 1, "L'Odyssée est un long poème que les élèves lisent encore aujourd'hui."),
        ("dewiki.xml", 1, "Der Hafen wurde nach dem großen Sturm wieder aufgebaut."),
        ("zhwiki.xml", 1, "这个国家的软件产业在过去十年里发展得非常快。"),
        ("breaks.html", 4, "この町では毎年夏に大きな祭りが開かれて、たくさんの人が集まります。"),
        ("breaks.html", 4, "The ferry leaves the harbour every morning at seven."),
        ("invisible.txt", 1, "Die Bäckerei an der Brücke öffnet täglich um sechs Uhr."),
    ],
)
def test_cleaning_gives_the_sentences_that_a_reader_sees(tmp_path, name, count, sentence):
    jobs.corpus_clean([CASES / name], output=tmp_path / "c")
    found = [line for path in tmp_path.glob("c/[a-z]*/*") for line in read_lines(str(path))]
    assert len(found) == count and sentence in found


@pytest.mark.peers
class TestWithLabse:
    @pytest.fixture
    def run(self, run):
        return lambda *given, **more: run(*given, model="sentence-transformers/LaBSE", **more)

    def scores(self, run, name, **options):
        return [float(row[0]) for row in run(jobs.score, f"{name}.tsv:2,3", **options)]

    def test_repaired_text_is_understood(self, run):
        *true, unrelated = self.scores(run, "long-run")
        assert min(true) > 0.85 and unrelated < 0.5 and min(self.scores(run, "one-unknown")) > 0.8
        decomposed = self.scores(run, "decomposed")
        assert decomposed[1::2] == pytest.approx(decomposed[::2], abs=0.01)
        assert self.scores(run, "long-run", exact_tokens=True)[0] < 0.2

    def test_junk_is_not_mined(self, run):
        rows = run(jobs.mine, "en=junk.en", "de=junk.de")
        assert len(rows) == 8 and all(row[1].isascii() and row[1].endswith(".") for row in rows)

    def test_untranslated_headings_stand_alone(self, run):
        rows = run(jobs.align, "en=headings.en", "de=headings.de")
        assert [row[1] for row in rows] == Path("headings.en").read_text().splitlines()
        assert [row[2] for row in rows if row[2]] == Path("headings.de").read_text().splitlines()

    @pytest.mark.parametrize("folders", [("site/en", "site/de"), ("site", "site")])
    def test_a_site_gives_its_translations_and_nothing_else(self, run, folders):
        rows = run(jobs.align, f"en=folders/{folders[0]}", f"de=folders/{folders[1]}")
        assert [row[2].split()[1] for row in rows if all(row)] == [
            "Inselfähre",
            "Fähre",
            "werden",
            "Winter",
        ]
        assert [row[1] + row[2] for row in rows if not all(row)] == [DOGS, DOGS]

    def test_unrelated_texts_give_no_pairs(self, run):
        rows = run(jobs.align, "en=folders/unrelated.en", "de=folders/unrelated.de")
        assert len(rows) == 6 and not any(map(all, rows))

    def test_pages_are_not_paired_by_their_template(self, run):
        rows = run(jobs.align, "en=hotels/en", "de=hotels/de", ids=True)
        assert {(row[3][0], row[4][0]) for row in rows if all(row)} == {("0", "9"), ("1", "8")}
