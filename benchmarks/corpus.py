"""What cleaning keeps of NTREX in each script, and its speed, beside datatrove's C4 filter.

python benchmarks/corpus.py NTREX_FOLDER WIKIEXTRACTOR_FOLDER
"""

import argparse
import dataclasses
import io
import itertools
import tempfile
from collections.abc import Callable
from pathlib import Path

import datatrove.data
from datatrove.pipeline.filters import C4QualityFilter
from timing import hardware, in_turn, run_command, with_spread
from warcio.warcwriter import WARCWriter

from labse_jax import storage
from labse_jax.corpus.cleaner import Cleaner
from labse_jax.corpus.settings import Cleaning
from labse_jax.corpus.tally import Tally
from labse_jax.display.tables import plain_table
from labse_jax.formats.corpus_folder import MANIFEST, UNSURE_FOLDER
from labse_jax.formats.dumps.documents import read_documents
from labse_jax.formats.dumps.records import Document
from labse_jax.formats.lines import read_lines
from labse_jax.languages import UNKNOWN, canonical_language

# Languages that NTREX lacks. Their text comes from OLDI Seed.
SEED_LANGUAGES = ("dzo_Tibt", "shn_Mymr")
# How many copies of the text make one input file of the scaling test.
COPIES_PER_FILE = 10


def write_wet(path: Path, texts: list[str]) -> None:
    """Writes each text as one page of a compressed WET file."""
    with path.open("wb") as file:
        writer = WARCWriter(file, gzip=True)
        for number, text in enumerate(texts):
            record = writer.create_warc_record(
                f"https://example.org/{number}",
                "conversion",
                io.BytesIO(text.encode()),
                warc_content_type="text/plain",
            )
            writer.write_record(record)


def filter_with_datatrove(texts: list[str], min_sentences: int = 3) -> list[str]:
    """Returns what C4's rules, applied literally, keep. `min_sentences=-1` counts no sentences."""
    c4_filter = C4QualityFilter(min_num_sentences=min_sentences, min_words_per_line=5)
    documents = (datatrove.data.Document(text, "") for text in texts)
    # A rejection is a tuple, which is true as well.
    return [document.text for document in documents if c4_filter.filter(document) is True]


def clean_in_memory(texts: list[str], settings: Cleaning) -> None:
    """Runs our cleaner on each text as a web page."""
    cleaner = Cleaner(settings)
    tally = Tally()
    for text in texts:
        cleaner.clean(Document(text.split("\n"), is_web_page=True), UNKNOWN, tally)


def count_characters(texts: list[str]) -> int:
    """Counts the characters that are not white space."""
    return sum(len("".join(text.split())) for text in texts)


def megabytes_of(texts: list[str]) -> float:
    """Returns the texts' size in UTF-8."""
    return sum(len(text.encode()) for text in texts) / 1e6


def read_pages(path: Path, document_ids: list[str]) -> list[str]:
    """Groups a file's lines into NTREX's documents. Seed has none, and is cut in the same way."""
    lines = zip(document_ids, read_lines(str(path)), strict=False)
    documents = itertools.groupby(lines, key=lambda id_and_line: id_and_line[0])
    return ["\n".join(line for _, line in document) for _, document in documents]


def print_survival(ntrex: Path, scratch: Path, flags: list[str]) -> None:
    """Prints how much of each language `corpus clean` keeps, when it comes as web pages."""
    document_ids = list(read_lines(str(ntrex / "DOCUMENT_IDS.tsv")))
    files = {path.suffixes[-2][1:]: path for path in sorted(ntrex.glob("NTREX-128/*.txt"))}
    files |= {code: ntrex.parent / f"oldi-seed/{code}.txt.gz" for code in SEED_LANGUAGES}
    rows = []
    for code, path in files.items():
        language = canonical_language(code)
        pages = read_pages(path, document_ids)
        wet = scratch / f"{language}.wet.gz"
        write_wet(wet, pages)
        output = scratch / language
        run_command("corpus", "clean", wet, f"--output={output}", *flags, quiet=True)
        by_folder = {}
        for folder in output.iterdir():
            shards = [shard.read_text("utf-8") for shard in folder.glob("*.txt")]
            by_folder[folder.name] = count_characters(shards)
        total = count_characters(pages)
        passed = sum(by_folder.values())
        rows.append(
            {
                "language": language,
                "kept": 100 * (passed - by_folder.get(UNSURE_FOLDER, 0)) / total,
                "in_the_right_language": 100 * by_folder.get(language, 0) / passed,
                "kept_by_literal_c4": 100 * count_characters(filter_with_datatrove(pages)) / total,
            }
        )
    print(plain_table(rows))


def print_speed(texts: list[str], rounds: int) -> None:
    """Prints the speed of our rules and of datatrove's on one core, from strings to strings."""
    megabytes = megabytes_of(texts)

    def compare(name: str, ours: Callable[[], object], datatroves: Callable[[], object]) -> None:
        seconds = in_turn({"labse-jax": ours, "datatrove": datatroves}, rounds)
        rates = ", ".join(f"{who} {with_spread(megabytes / own)}" for who, own in seconds.items())
        ratio = with_spread(seconds["datatrove"] / seconds["labse-jax"])
        print(f"{name}, MB/s: {rates}; times as fast: {ratio}")

    only_c4 = Cleaning(identify_language=False, drop_markup=False, min_characters=None)
    unsplit = dataclasses.replace(only_c4, split_sentences=False, min_sentences=None)
    filter_with_datatrove(texts[:2])  # Loads its sentence splitter.
    compare(
        "C4's rules", lambda: clean_in_memory(texts, only_c4), lambda: filter_with_datatrove(texts)
    )
    compare(
        "without counting sentences",
        lambda: clean_in_memory(texts, unsplit),
        lambda: filter_with_datatrove(texts, min_sentences=-1),
    )
    seconds = in_turn({"all": lambda: clean_in_memory(texts, Cleaning())}, rounds)["all"]
    print(f"With the other rules and languages, MB/s: {with_spread(megabytes / seconds)}")


def print_scaling(texts: list[str], scratch: Path) -> None:
    """Prints the whole command's time and memory in one process, for one input file and for ten."""
    for file_count in (1, 10):
        folder = scratch / f"inputs-{file_count}"
        folder.mkdir()
        for file in range(file_count):
            # Each copy is marked, so that few sentences are duplicates.
            marks = (f" {file}{copy} the " for copy in range(COPIES_PER_FILE))
            copies = [text.replace(" the ", mark) for mark in marks for text in texts]
            write_wet(folder / f"{file}.wet.gz", copies)
        output = scratch / f"corpus-{file_count}"
        seconds, gigabytes = run_command(
            "corpus", "clean", folder, f"--output={output}", "--processes=1", quiet=True
        )
        kept = sum(storage.read_json(str(output / MANIFEST))["shards"].values())
        megabytes = COPIES_PER_FILE * file_count * megabytes_of(texts)
        size = f"{megabytes:.0f} MB, {kept:,} sentences kept"
        print(f"{size}: {seconds:.1f} s, {gigabytes:.2f} GB resident")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ntrex", type=Path)
    parser.add_argument("wikipedia")
    parser.add_argument("--only", choices=("survival", "speed", "scaling"))
    parser.add_argument("--classifier", help="for survival")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(hardware())
    paths = storage.files_under(args.wikipedia)
    texts = ["\n".join(page.lines) for path in paths for page in read_documents(path, print)]
    with tempfile.TemporaryDirectory() as scratch:
        if args.only in (None, "survival"):
            flags = [f"--classifier={args.classifier}"] if args.classifier else []
            print_survival(args.ntrex, Path(scratch), flags)
        if args.only in (None, "speed"):
            print_speed(texts, args.rounds)
        if args.only in (None, "scaling"):
            print_scaling(texts, Path(scratch))


if __name__ == "__main__":
    main()
