"""Tables as spreadsheets and data tools save them, and the tables that we write."""

import csv
import json
import random
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from labse_jax import UserError, jobs, storage
from labse_jax.formats.pair_output import PairOutput
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import OutputColumns, ScoredPair
from labse_jax.formats.source_rows import read_in_place, read_source
from labse_jax.formats.sources import parse_source
from labse_jax.jobs.bitext.ratings import read_rated
from tests.samples import CASES

TABLES = CASES / "tables"
CAT, TRAIN, BREAD = (
    ("The cat sleeps.", "Die Katze schläft."),
    ("The train is late.", "Der Zug hat Verspätung."),
    ("We eat bread.", "Wir essen Brot."),
)
CZECH = [("The horse is yellow.", "Kůň je žluťoučký."), ("Good day", "Dobrý den")]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def run_filter(model_folder):
    """Only the rules reject, since the small model's scores mean nothing."""
    return lambda *pairs, **options: jobs.filter(pairs, model=model_folder, threshold=0, **options)


def read(spec, reading=None):
    return list(read_source(parse_source(str(spec), 2), reading or Reading()))


def lines(path):
    return Path(path).read_text("utf-8").splitlines()


def as_tsv(pairs):
    return "".join(f"{source}\t{target}\r\n" for source, target in pairs)


@pytest.mark.parametrize("encoding", ["utf-16", "utf-32"])
def test_unicode_with_a_byte_order_mark_needs_no_flag(run_filter, encoding):
    Path("a.tsv").write_bytes(as_tsv(CZECH).encode(encoding))
    Path("a.json").write_bytes(json.dumps(CZECH, indent=1, ensure_ascii=False).encode(encoding))
    assert read("a.tsv") == read("a.json") == read("a.tsv", Reading(encodings=["cp1250"])) == CZECH
    run_filter("a.tsv", output="kept.tsv")
    assert Path("kept.tsv").read_bytes() == as_tsv(CZECH).encode()


def test_a_code_page_must_be_named_and_garbles_no_other_file(cli, model_folder):
    Path("a.cs").write_bytes("\n".join(czech for _, czech in CZECH).encode("cp1250"))
    Path("a.en").write_text("The horse is “yellow”.\nGood day\n", "utf-8")
    command = "score", "en-cs=a.en,a.cs", f"--model={model_folder}", "--output=out.tsv"
    assert "a.cs, line 1: not UTF-8 text; name the file's encoding, as --enc" in cli(*command)[2]
    assert "a.en: is UTF-8, which --encoding cp1250 would" in cli(*command, "--encoding=cp1250")[2]
    assert "--encoding czech is unknown" in cli(*command, "--encoding=czech")[2]
    assert cli(*command, "--encoding=*.cs=cp1250")[0] == 0
    assert lines("out.tsv")[0].split("\t")[1:] == ["The horse is “yellow”.", CZECH[0][1]]


def test_every_reader_of_text_takes_the_encoding(model_folder):
    text = "Příliš žluťoučký kůň úpěl ďábelské ódy celou noc až do rána."
    Path("a.txt").write_bytes(text.encode("cp1250"))
    options = {"encoding": "cp1250"}
    assert jobs.embed("a.txt", model=model_folder, output="v.npy", **options).rows == 1
    assert jobs.corpus_stats(mono="cs=a.txt", **options).rows[0]["monolingual"] == 1
    jobs.corpus_clean("cs=a.txt", output="corpus", **options)
    assert list(read_in_place("corpus/cs/*")) == [text]


def test_a_spreadsheets_quoting_is_no_text():
    assert read(TABLES / "spreadsheet.tsv") == [
        CAT,
        ("Yes, he said.", "Ja, sagte er."),
        ('He said "no" to me.', 'Er sagte "nein" zu mir.'),
    ]


@pytest.mark.parametrize("seed", range(10))
def test_random_text_survives_a_quoted_tsv(seed):
    chance = random.Random(seed)
    pairs = [
        tuple("x" + "".join(chance.choices('ab ,"\né', k=8)) + "y" for _ in "st") for _ in range(30)
    ]
    with open("a.tsv", "w", encoding="utf-8", newline="") as file:
        quoting = chance.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        csv.writer(file, delimiter="\t", quoting=quoting).writerows(pairs)
    assert read("a.tsv") == pairs


@pytest.mark.parametrize(
    "pairs",
    [
        [CAT, ('"No, never."', '"Nein, nie."')],
        [('"Wait', '"Warte'), CAT, ('for me."', 'auf mich."')],
        [('"Say ""no""."', "Sag nein."), ('He said "no".', "Er sagte nein.")],
    ],
)
def test_quotation_marks_that_no_program_added_stay(pairs):
    Path("a.tsv").write_text(as_tsv(pairs), "utf-8")
    assert read("a.tsv") == pairs


def test_locale_files_are_paired_by_key(run_filter):
    run_filter(f"en-de={TABLES}/en.json,{TABLES}/de.json", output="x.tsv")
    assert lines("x.tsv") == [
        "Open file\tDatei öffnen\topen",
        "Save your changes\tÄnderungen speichern\tsave",
        "Quit the program\tProgramm beenden\tquit",
    ]


def test_locale_files_may_be_nested_annotated_minified_and_incomplete():
    english = {"@@locale": "en", "a": {"cat": CAT[0], "list": [TRAIN[0]]}, "new": "New", "n": 3}
    english["bread"] = {"message": BREAD[0], "description": "For the baker"}
    german = {"bread": {"message": BREAD[1]}, "a": {"list": [TRAIN[1]], "cat": CAT[1]}}
    Path("en.json").write_text(json.dumps(english, indent=2))
    Path("de.json").write_text(json.dumps({"de": german}))
    reading = Reading()
    assert read("en-de=en.json,de.json", reading) == [CAT, TRAIN, BREAD]
    assert reading.left_out == {"keys of one file only": 1}
    assert list(read_in_place("de.json")) == [BREAD[1], TRAIN[1], CAT[1]]
    with pytest.raises(UserError, match="pair it with another"):
        read("en-de=en.json")
    Path("de.json").write_text('{\n "a": "b",\n}')
    with pytest.raises(UserError, match=r"de\.json, line [23]: not JSON"):
        read("en.json,de.json")


def test_parallel_tables_give_their_text():
    for side, name in enumerate(("a.jsonl", "b.jsonl")):
        Path(name).write_text("".join(json.dumps({"text": x[side]}) + "\n" for x in (CAT, TRAIN)))
    assert read("a.jsonl,b.jsonl") == [CAT, TRAIN]
    Path("b.csv").write_text(f'text\n"{CAT[1]}"\n', "utf-8")
    with pytest.raises(UserError, match=r"a\.jsonl, line 2: b\.csv has no row"):
        read("a.jsonl,b.csv")


@pytest.mark.parametrize("name", ["binary", "map", "nanos", "st-parallel", "variable"])
def test_the_layouts_of_parquet(run_filter, name):
    path = TABLES / f"{name}.parquet"
    assert read(f"en-de={path}") == [("dog", "Hund")] and read(f"de-en={path}") == [("Hund", "dog")]
    run_filter(f"en-de={path}", output="x.parquet")
    assert pq.read_table("x.parquet").equals(pq.read_table(path))


def test_a_folder_of_shards_is_one_table():
    assert list(read_in_place(str(TABLES / "shards"))) == ["Ein Satz."]
    Path("out").mkdir()
    for number, pairs in enumerate(([CAT], [], [TRAIN])):
        table = pa.Table.from_pylist([{"en": en, "de": de} for en, de in pairs])
        pq.write_table(table, f"out/part-{number:05}-c000.snappy.parquet")
    Path("out/_SUCCESS").touch()
    assert read("en-de=out") == [CAT, TRAIN]


@pytest.mark.parametrize("job", ["filter", "score"])
@pytest.mark.parametrize("output", ["o.en,o.de", "o.de,o.en", "de/o.txt,en/o.txt"])
def test_each_language_goes_to_its_own_file(model_folder, job, output):
    inputs = f"en-de={TABLES}/en-de.tsv", f"de-en={TABLES}/de-en.tsv"
    getattr(jobs, job)(inputs, output=output, model=model_folder, threshold=0)
    german, english = sorted(output.split(","))
    assert list(zip(lines(english), lines(german), strict=True)) == [CAT, TRAIN, BREAD]


def test_languages_that_only_the_files_name_find_their_files(run_filter):
    Path("a.de").write_text(CAT[1] + "\n", "utf-8")
    Path("a.en").write_text(CAT[0] + "\n")
    Path("a.csv").write_text(f"German,English\n{CAT[1]},{CAT[0]}\n", "utf-8")
    for spec in ("a.de,a.en", "en-de=a.de,a.en", "a.csv"):
        run_filter(spec, output="o.en,o.de")
        assert (*lines("o.en"), *lines("o.de")) == CAT
    with pytest.raises(UserError, match=r"o\.fr is named for fr, but would get de"):
        run_filter("a.csv", output="o.en,o.fr")


def test_inputs_of_different_layouts_give_one_layout(run_filter):
    run_filter(f"en-de={TABLES}/en-de.tsv", f"de-en={TABLES}/de-en.tsv", output="x.tsv")
    assert lines("x.tsv") == ["\t".join(pair) for pair in (CAT, TRAIN, BREAD)]
    run_filter(f"en-de={TABLES}/comma.csv", f"en-de={TABLES}/semicolon.csv", output="x.csv")
    assert list(csv.reader(lines("x.csv"))) == [["source", "target"], [*CAT], [*BREAD]]


def test_formulas_stay_text_in_a_spreadsheet_and_come_back(model_folder):
    jobs.score(f"en-de={TABLES}/formulas.tsv", output="x.csv", model=model_folder)
    assert all(cell[0] == "'" for row in csv.reader(lines("x.csv")[1:]) for cell in row[1:])
    assert read("x.csv") == read(TABLES / "formulas.tsv")
    Path("theirs.csv").write_text("'-' is a minus,'-' ist ein Minus\n")
    assert read("theirs.csv") == [("'-' is a minus", "'-' ist ein Minus")]


@pytest.mark.parametrize("name", ["x.csv", "x.jsonl", "x.parquet", "x.tmx"])
@pytest.mark.parametrize("seed", range(3))
def test_random_text_comes_back_from_what_we_write(name, seed):
    chance = random.Random(seed)
    pairs = [
        tuple("".join(chance.choices("=+-@'\",;<&é語", k=chance.randint(1, 4))) for _ in "st")
        for _ in range(200)
    ]
    rows = (ScoredPair(-0.5, *pair, ("en", "de")) for pair in pairs)
    PairOutput.parse(name, [("en", "de")], False).write(rows, OutputColumns())
    assert read(f"en-de={name}") == pairs


def test_a_skipped_row_is_rejected_with_its_line(run_filter):
    Path("a.tsv").write_bytes(as_tsv([CAT]).encode() + b"\none cell\ncaf\xe9\tCaf\xe9\n")
    run_filter("a.tsv", output="x.tsv", rejected="y.jsonl", skip_bad_rows=True)
    first, second = map(json.loads, lines("y.jsonl"))
    assert first["source"].startswith("a.tsv, line 3: expected 2") and first["target"] == "one cell"
    assert second["source"].startswith("a.tsv, line 4: not UTF-8")
    assert first["reason"] == second["reason"] == "unreadable" and read("x.tsv") == [CAT]


def test_a_rerun_removes_what_a_killed_run_left_but_not_what_a_live_one_writes(run_filter):
    program = (
        "import os; from labse_jax import storage\n"
        "with storage.whole_file('x.tsv'), storage.whole_file('x.tsv.work/text/a'): os._exit(9)"
    )
    run_filter(str(TABLES / "en-de.tsv"), output="x.tsv", workdir="x.tsv.work")
    subprocess.run([sys.executable, "-c", program])
    assert len(list(Path().rglob("*.partial"))) == 2
    with storage.whole_file("x.tsv"):
        run_filter(str(TABLES / "en-de.tsv"), output="x.tsv")
        assert len(list(Path().rglob("*.partial"))) == 1


@pytest.mark.parametrize(
    ("header", "expected"),
    [
        ("Rating\treviewed", [True, False]),
        ("reviewed\tmy_label", [True, True]),
        ("first\tsecond_pass", "could each be the rating"),
    ],
)
def test_the_header_says_which_column_is_the_rating(header, expected):
    Path("r.tsv").write_text(f"de\ten\t{header}\nHund\tdog\tgood\tyes\nKuh\tcat\tbad\tyes\n")
    arguments = parse_source("r.tsv", 2), ("en", "de"), Reading()
    if isinstance(expected, str):
        with pytest.raises(UserError, match=expected):
            read_rated(*arguments)
    else:
        pairs, good, *_ = read_rated(*arguments)
        assert (pairs, good.tolist()) == ([("dog", "Hund"), ("cat", "Kuh")], expected)
