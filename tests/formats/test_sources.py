import csv
import gzip
import io
import json
import random

import polib
import pytest

from labse_jax import UserError
from labse_jax.formats import lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.source_rows import read_in_place, read_source
from labse_jax.formats.sources import parse_source

PAIRS = [
    ('"Hello, you', "Hallo; du"),
    ("Two\u2028parts", "Zwei\x85Teile"),
    ("Thanks!", "Grüß' dich"),
]
TSV = "".join(f"{a}\t{b}\n" for a, b in PAIRS)


def as_csv(rows, **options):
    text = io.StringIO()
    csv.writer(text, **options).writerows(rows)
    return text.getvalue()


def as_json(rows):
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def read(spec, sides=2, reading=None):
    return list(read_source(parse_source(str(spec), sides), reading or Reading()))


@pytest.fixture
def write(tmp_path):
    def save(name, content):
        content = content.encode() if isinstance(content, str) else content
        (tmp_path / name).write_bytes(
            gzip.compress(content) if name.lower().endswith(".gz") else content
        )
        return tmp_path / name

    return save


SAVED_FORMS = {
    "clean.tsv": TSV,
    "windows.TSV.GZ": "\ufeff" + TSV.replace("\n", "\r\n"),
    "blank_rows.txt": "\n" + TSV.replace("\n", "\n\t\n \n"),
    "no_last_newline.tsv": TSV[:-1],
    "empty_columns.tsv": TSV.replace("\n", "\t\t\n"),
    "header.tsv": "SOURCE\tTarget\n" + TSV,
    "title.tsv": "My corpus\n\nEnglish\tDeutsch\n" + TSV,
    "joined.tsv": "en\tde\n" + TSV.replace("\n", "\n\ufeffen\tde\n", 1),
    "turned.tsv": "id\ttext_de\ttext_en\n" + "".join(f"7\t{b}\t{a}\n" for a, b in PAIRS),
    "fast_align.txt": TSV.replace("\t", " ||| "),
    "comma.csv": as_csv(PAIRS),
    "semicolon.csv": as_csv(PAIRS, delimiter=";"),
    "announced.csv": "sep=;\n" + as_csv(PAIRS, delimiter=";"),
    "titled.csv": as_csv([("Export", ""), ("eng", "deu"), *PAIRS], delimiter=";"),
    "objects.jsonl": as_json({"id": 1, "target": b, "source": a} for a, b in PAIRS),
    "nested.jsonl.gz": as_json({"translation": {"de": b, "en": a}} for a, b in PAIRS),
    "lists.jsonl": "\n" + as_json(PAIRS),
}


@pytest.mark.parametrize("name", SAVED_FORMS)
def test_files_as_people_save_them_give_the_same_pairs(write, name):
    assert read(f"en-de={write(name, SAVED_FORMS[name])}") == PAIRS


def test_a_header_is_known_without_named_languages(write):
    assert read(write("a.csv", as_csv([("English", "German"), *PAIRS]))) == PAIRS


@pytest.mark.parametrize(
    "pair", [("Source", "Quelle"), ("English", "Englisch"), ("1", "2"), ("no", "no")]
)
def test_a_first_row_of_data_is_not_taken_for_a_header(write, pair):
    path = write("a.tsv", "\t".join(pair) + "\n" + TSV)
    assert read(path) == read(f"en-de={path}") == [pair, *PAIRS]


@pytest.mark.parametrize("seed", range(10))
def test_random_text_survives_csv_and_json(write, seed):
    chance = random.Random(seed)

    def text():
        return (
            "x" + "".join(chance.choices("ab ,;|\"'\t\n\\é語\u2028", k=chance.randrange(12))) + "y"
        )

    pairs = [(text(), text()) for _ in range(150)]
    table = as_csv([("source", "target"), *pairs], delimiter=chance.choice(",;\t"))
    assert read(write("a.csv", table)) == read(write("a.jsonl", as_json(pairs))) == pairs


@pytest.mark.parametrize(
    ("name", "row", "cause"),
    [
        ("a.tsv", b"one column", "found 1"),
        ("a.tsv", b"a\tb\tc", "found 3"),
        ("a.tsv", b"\tb", "first side is empty"),
        ("a.tsv", b"caf\xe9\tb", "not UTF-8"),
        ("a.jsonl", b"{broken", "not JSON"),
        ("a.jsonl", b'{"x": "a", "y": "b"}', "expected the keys"),
        ("a.jsonl", b'["a", 7]', "string"),
        ("a.jsonl", b'["a", "\\ud800"]', "surrogate"),
        ("a.jsonl", b"[" * 200_000, "recursion"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_row_is_named_or_counted(write, name, row, cause):
    path = write(name, (TSV if name == "a.tsv" else as_json(PAIRS)).encode() + row + b"\n")
    with pytest.raises(UserError, match=f"{name}, line 4: .*{cause}"):
        read(path)
    reading = Reading(skip_bad_rows=True)
    assert read(path, reading=reading) == PAIRS
    assert reading.skipped == 1


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", 'a,b\n"open,c\nd,e\n', "line 2: broken CSV quoting"),
        ("a.csv", "a,b;c\nd,e;f\n", "could be separated by"),
        ("a.tsv", "a\tb\rc\td\r", "bare CR"),
        ("a.tsv.xz", b"not compressed", "cannot be read"),
        ("a.po", "msgid what\nnonsense\n", "not a gettext catalogue"),
        ("a.mo", b"\0\1", "not a gettext catalogue"),
    ],
)
def test_what_cannot_be_read_safely_is_refused_even_when_skipping(write, name, content, message):
    with pytest.raises(UserError, match=message):
        read(write(name, content), reading=Reading(skip_bad_rows=True))


def test_a_line_past_the_limit_is_refused(write, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_LENGTH", 10)
    with pytest.raises(UserError, match="line 2: longer than"):
        read(write("a.txt", "short\n" + "x" * 11), sides=1)


def test_parallel_files_keep_their_places(write):
    english, german = write("a.en", "one\n\nthree\n\n\n"), write("a.de.gz", "eins\r\n\r\ndrei")
    assert read(f"en-de={english},{german}") == [("one", "eins"), ("three", "drei")]


def test_parallel_files_of_unequal_length_are_refused_with_both_counts(write):
    english, german = write("a.en", "1\n2\n3\n4\n"), write("a.de", "1\n2\n")
    with pytest.raises(UserError, match=r"a\.en has 4 and .*a\.de has 2"):
        read(f"{english},{german}", reading=Reading(skip_bad_rows=True))


@pytest.mark.parametrize("kind", ["po", "mo"])
def test_catalogues_give_only_real_translations(tmp_path, kind):
    catalogue = polib.POFile()
    catalogue.metadata = {"Content-Type": "text/plain; charset=UTF-8"}
    catalogue += [
        polib.POEntry(msgid="Close", msgstr="Schließen", msgctxt="menu"),
        polib.POEntry(msgid="file", msgid_plural="files", msgstr_plural={0: "Datei", 1: "Dateien"}),
        polib.POEntry(msgid="Guess", msgstr="Geraten", flags=["fuzzy"]),
        polib.POEntry(msgid="Old", msgstr="Alt", obsolete=True),
        polib.POEntry(msgid="Missing"),
    ]
    path = tmp_path / f"de.{kind}"
    (catalogue.save if kind == "po" else catalogue.save_as_mofile)(str(path))
    expected = [("Close", "Schließen"), ("file", "Datei"), ("files", "Dateien")]
    assert sorted(read(f"en-de={path}")) == expected
    assert sorted(read(f"de-en={path}")) == sorted(pair[::-1] for pair in expected)
    assert sorted(read(f"de={path}", sides=1)) == sorted((german,) for _, german in expected)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "One, two\n\nThree\n"),
        ("a.csv", '"One, two"\nThree\n'),
        ("b.csv", 'id,text\n1,"One, two"\n2,Three\n'),
        ("a.jsonl", '{"text": "One, two", "url": "x"}\n"Three"\n'),
    ],
)
def test_monolingual_forms(write, name, content):
    assert read(f"en={write(name, content)}", sides=1) == [("One, two",), ("Three",)]


def test_globs_and_awkward_names(write, tmp_path):
    write("2.tsv", "c\td\n"), write("1.tsv", "a\tb\n")
    assert read(f"{tmp_path}/*.tsv") == [("a", "b"), ("c", "d")]
    assert read(write("a=[1],b.txt", TSV)) == PAIRS
    with pytest.raises(UserError, match="no such file"):
        read(f"{tmp_path}/*.csv")
    with pytest.raises(UserError, match="is a folder"):
        read(tmp_path)


def test_a_bucket_is_read_like_a_disk(bucket):
    bucket.pipe_file("gs://b/text/part-1.tsv.gz", gzip.compress(TSV.encode()))
    assert read("en-de=gs://b/text/part-*.gz") == PAIRS


def test_blank_lines_keep_their_place(write):
    assert list(read_in_place(str(write("a.txt", "\ufeffa\r\n\r\nb\u2028c\n")))) == [
        "a",
        "",
        "b\u2028c",
    ]
    assert list(read_in_place(str(write("a.jsonl", '{"text": "a"}\n\n"b"\n')))) == ["a", "", "b"]


@pytest.mark.parametrize("separator", ",;|")
def test_one_language_of_a_tsv_with_another_separator(tmp_path, separator):
    (tmp_path / "a.tsv").write_text("en,de\ncat,Katze\ndog,Hund\n".replace(",", separator))
    assert list(read_in_place(f"de={tmp_path}/a.tsv")) == ["Katze", "Hund"]


def test_prose_with_commas_stays_lines(tmp_path):
    lines = ["English, German", "and French.", "Yes, all"]
    (tmp_path / "a.tsv").write_text("\n".join(lines))
    assert list(read_in_place(f"fr={tmp_path}/a.tsv")) == lines
