import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from labse_jax import jobs
from labse_jax.formats.corpus_folder import parse_monolingual
from labse_jax.jobs.corpus import parts, pipeline, shards
from tests.corpus.pages import ENGLISH, PROSE, dump, html, many_sentences, warc_record, wiki_page
from tests.processes import run_command
from tests.samples import TINY_GIN, weights_of

UNSURE = "Xqz vbnk wrtp zzkl qwpf ghjk."


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def clean(cli):
    return lambda *flags: cli("corpus", "clean", "--output=out [1]", "--processes=1", *flags)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out [1]"


@pytest.fixture
def inputs(tmp_path):
    (tmp_path / "in").mkdir()
    pages = [warc_record(html(PROSE[language]), True) for language in ("en", "de", "de", "th")]
    (tmp_path / "in/a.warc.gz").write_bytes(b"".join([*pages, pages[0][:-80]]))
    (tmp_path / "in/b.xml").write_text(
        dump(*map(wiki_page, [ENGLISH[0], PROSE["zh"][0], UNSURE])), "utf-8"
    )
    return "in"


def texts_in(folder):
    """Reads a corpus's sentences by language."""
    found = {}
    for shard in sorted(folder.glob("*/*.txt")):
        found.setdefault(shard.parent.name, []).extend(shard.read_text("utf-8").splitlines())
    return found


def test_sentences_land_once_under_their_language_and_the_rest_is_reported(clean, inputs, out):
    status, output, errors = clean(inputs)
    kept = {language: PROSE[language] for language in ("en", "de", "th")} | {"zh": PROSE["zh"][:1]}
    assert status == 0 and texts_in(out) == kept | {"_unsure": [UNSURE]}
    assert "Skipped in/a.warc.gz, compressed byte" in errors and "1 damaged" in output
    assert "classifier was skipped" in output and "1 sentence(s) whose language is unsure" in output
    outcomes = json.loads((out / "corpus.json").read_text("utf-8"))["tally"]["outcomes"]
    assert {name: entry[0] for name, entry in outcomes["de"].items()} == {
        "outside the main content": 4,
        "duplicate": 3,
        "kept": 3,
    }
    page = (out / "report.html").read_text("utf-8")
    assert "classifier was skipped" in page and "About us" in page and "German" in page
    assert {source.languages[0] for source in parse_monolingual(str(out))} == set(kept)


def test_duplicates_go_across_inputs_chunks_buckets_and_writers(clean, out, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "CHUNK_BYTES", 3000)
    monkeypatch.setattr(pipeline, "BUCKET_BYTES", 5000)
    monkeypatch.setattr(shards, "WRITER_BYTES", 15_000)
    monkeypatch.setattr(shards, "SHARD_CHARACTERS", 5000)
    files = [many_sentences(200, seed) * 2 for seed in (0, 1, 2, 1, 3)]
    for number, lines in enumerate(files):
        (tmp_path / f"{number}.txt").write_text("\n".join(lines))
    everything = [line for lines in files for line in lines]
    assert clean("en=*.txt")[0] == 0
    assert texts_in(out) == {"en": list(dict.fromkeys(everything))}
    assert clean("en=*.txt", "--gin_bindings=Cleaning.deduplicate = False")[0] == 0
    assert texts_in(out) == {"en": everything}


def test_a_rerun_redoes_no_finished_input(cli, clean, inputs, out, monkeypatch):
    read, seen = parts.read_documents, []

    def fail_at_first_on_the_dump(path, *others):
        seen.append(path)
        if seen.count("in/b.xml") == 1 and path == "in/b.xml":
            raise OSError("the disk is full")
        return read(path, *others)

    monkeypatch.setattr(parts, "read_documents", fail_at_first_on_the_dump)
    assert clean("in/a.warc.gz")[0] == 0
    before = texts_in(out)
    status, _, errors = clean(inputs)
    assert status == 1 and "the disk is full" in errors and texts_in(out) == before
    assert clean(inputs)[0] == 0 and "zh" in texts_in(out)
    assert "already holds" in clean(inputs)[2]
    assert clean("in/b.xml")[0] == 0 and not (out / "de").exists()
    assert seen == ["in/a.warc.gz", "in/b.xml", "in/b.xml"]
    (out / "corpus.json").unlink()
    assert "unfinished" in cli("corpus", "stats", f"--mono={out}")[2]


def test_cleaning_may_run_outside_the_main_thread(inputs, out):
    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(jobs.corpus_clean, inputs, output=out, processes=1).result()
    assert result.documents and texts_in(out)["en"] == ENGLISH


def test_a_corpus_may_lie_in_a_bucket(cli, clean, inputs, bucket):
    bucket.put_file("in/a.warc.gz", "gs://b/in/a.warc.gz")
    assert clean("gs://b/in", "--output=gs://b/corpus")[0] == 0
    rows = json.loads(cli("corpus", "stats", "--mono=gs://b/corpus", "--json")[1])
    assert {row["language"]: row["monolingual"] for row in rows} == {"de": 3, "en": 3, "th": 3}


def test_the_classifier_learns_from_structure_and_judges_only_its_languages(
    cli, clean, out, tmp_path
):
    prose = many_sentences(300)
    notices = [f"Click here to SHARE page {n} & Subscribe Now!" for n in range(301)]
    pages = (
        warc_record(html(prose[n : n + 10], notices[n : n + 10]), site=f"site{n // 100}.org")
        for n in range(0, 300, 10)
    )
    (tmp_path / "a.warc").write_bytes(b"".join(pages))
    result = json.loads(cli("corpus", "classifier", "a.warc", "--output=q", "--json")[1])
    assert (result["sites"], result["languages"]) == (3, ["en"])
    assert [row["auc"] for row in result["held_out"]] == [1, 1]
    (tmp_path / "a.txt").write_text("\n".join([*prose[:3], notices[-1]]))
    (tmp_path / "b.txt").write_text(f"{notices[0]}\n")
    assert clean("a.txt", "de=b.txt", "--classifier=q")[0] == 0
    assert texts_in(out) == {"en": prose[:3], "de": notices[:1]}
    assert "needs 100 of each" in cli("corpus", "classifier", "a.txt", "--output=q")[2]


def test_stats_counts_pairs_for_their_other_language(cli, tmp_path):
    (tmp_path / "p.tsv").write_text("a\tb\nc\td\n")
    (tmp_path / "m/deu").mkdir(parents=True)
    (tmp_path / "m/deu/a.txt").write_text("a\n\nb\nc\n")
    flags = ("--mono=m", "--pairs=de-en=p.tsv", "--pairs=de-fr=p.tsv", "--json", "--plot=f.png")
    assert json.loads(cli("corpus", "stats", *flags)[1]) == [
        {"language": "de", "monolingual": 3, "bilingual": 4},
        {"language": "fr", "monolingual": 0, "bilingual": 2},
    ]
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("missing.warc", "missing.warc: no such file"),
        ("--output=in", "is not a labse-jax corpus"),
        ("--classifier=in/b.xml", "not a quality classifier"),
        ("--gin_bindings=Cleaning.min_word = 3", "Did you mean Cleaning.min_words?"),
        ("--gin_bindings=Cleaning.min_words = -3", "Cleaning.min_words = -3"),
        ("--gin_bindings=Cleaning.bad_words = 'none.txt'", "none.txt: no such file"),
    ],
)
def test_mistakes_get_one_message_before_any_work(flag, message, clean, inputs, out):
    status, _, errors = clean(inputs, flag)
    assert status == 1 and message in errors and not out.exists()


@pytest.mark.slow
def test_from_a_warc_file_and_a_dump_to_a_pretrained_model(clean, out, tmp_path):
    """Every step runs in several Beam processes, and gives what one process does."""
    prose = many_sentences(700)
    pages = [html(prose[n : n + 10]) for n in range(0, 500, 10)]
    (tmp_path / "a.warc.gz").write_bytes(b"".join(warc_record(page, True) for page in pages))
    (tmp_path / "b.xml").write_text(
        dump(*map(wiki_page, [*prose[400:], " ".join(PROSE["de"])])), "utf-8"
    )
    _, errors = run_command("corpus", "clean", "a.warc.gz", "b.xml", "--output=c", "--processes=2")
    assert errors == "Cleaning 2 input(s)\n"
    assert clean("a.warc.gz", "b.xml")[0] == 0
    assert texts_in(tmp_path / "c") == texts_in(out) and len(texts_in(out)["en"]) > 600
    train = (
        "train",
        f"--gin_file={TINY_GIN}",
        "--gin_bindings=Run.stages = ['pretrain']",
        "--mono=c",
    )
    _, errors = run_command(*train, "--workdir=beam", "--beam")
    assert "Counting words, in 2 task(s)" in errors and "Preparing shards, in 2 task(s)" in errors
    assert weights_of(tmp_path / "beam") and list(tmp_path.glob("beam/checkpoints/pretrain_*/*"))
    run_command(*train, "--workdir=alone", "--prepare_only")
    made = [*tmp_path.glob("alone/data/*/*"), tmp_path / "alone/vocabulary/tokenizer.json"]
    assert len(made) > 5
    for path in made:
        twin = tmp_path / "beam" / path.relative_to(tmp_path / "alone")
        assert twin.read_bytes() == path.read_bytes()
