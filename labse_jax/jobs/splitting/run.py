"""The `corpus split` command: gives each row its part, and writes the folder."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from labse_jax import storage
from labse_jax.errors import require
from labse_jax.formats.pair_output import PairOutput
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import OutputColumns, ScoredPair
from labse_jax.formats.source_rows import read_source, with_declared_languages
from labse_jax.formats.sources import Source, parse_either, parse_source
from labse_jax.jobs.bitext import embedding
from labse_jax.jobs.bitext.exclusion import ExcludedText
from labse_jax.jobs.bitext.job import open_workspace
from labse_jax.jobs.bitext.options import Facts, WrittenPairs
from labse_jax.jobs.splitting.assignment import HELD_OUT, EarlierParts, Split, assign, comparable
from labse_jax.jobs.splitting.options import SplitOptions
from labse_jax.jobs.splitting.rows import Corpus, CorpusRow, direction_key
from labse_jax.languages import UNKNOWN
from labse_jax.tasks.stages import Stage

FORMAT, RECORD = 1, "split.json"
_FILES = (RECORD, "train.tsv", "dev.tsv", "test.tsv", "excluded.tsv")

log = logging.getLogger(__name__)


def _name(direction: Source) -> str:
    """Names a language pair as the user wrote it, such as `en-de`."""
    return "-".join(direction.tags)


def _settings(options: SplitOptions) -> dict[str, object]:
    """Returns the flags that must be the same for an earlier split to be continued."""
    return {name: getattr(options, name) for name in ("dev", "test", "seed", "document")}


def _check_output(output: str, inputs: Sequence[str]) -> None:
    """Refuses a folder that holds an input, or anything but an earlier split, as it is replaced."""
    require(
        storage.is_unused_or_holds(output, RECORD),
        f"{output} exists and holds no split; choose another --output",
    )
    for path in inputs:
        require(not storage.is_within(path, output), f"{path} lies in --output, which is replaced")
    if storage.exists(f"{output}/{RECORD}"):
        for path in storage.files_under(output):
            require(
                path.rpartition("/")[2] in _FILES,
                f"{path} is no part of the split, and would be lost; move it",
            )


def _exclude_test_sets(
    corpus: Corpus, tests: Sequence[Source], reading: Reading, options: SplitOptions
) -> dict[int, str]:
    """Finds the rows that match `--exclude`, and says what each matches."""
    with open_workspace(options, f"{options.output.rstrip('/')}.work") as workspace:
        excluded_text = ExcludedText(tests, reading, workspace)
        texts, tasks = (row.texts for row in corpus), []
        while batch := list(itertools.islice(texts, embedding.PAIRS_AT_ONCE)):
            tasks.append(excluded_text.plan(batch))
        workspace.run([Stage("Looking for the text to exclude", " pairs", tasks)])
        return {
            number * embedding.PAIRS_AT_ONCE + at: str(leak)
            for number, task in enumerate(tasks)
            for at, leak in task.result().items()
        }


def _earlier_parts(corpus: Corpus, options: SplitOptions) -> EarlierParts:
    """Reads the dev and test rows of an earlier split with the same flags."""
    parts = EarlierParts(list)
    if not storage.exists(f"{options.output}/{RECORD}"):
        return parts
    record = storage.read_versioned(f"{options.output}/{RECORD}", FORMAT)
    if record["settings"] != _settings(options):
        log.warning("%s was split with other flags, so its rows are dealt anew", options.output)
        return parts
    for number, direction in enumerate(corpus.directions):
        folder = record["folders"].get(direction_key(direction))
        for part in HELD_OUT if folder is not None else ():
            path = "/".join(filter(None, [options.output, folder, f"{part}.tsv"]))
            file = Source(direction.languages, direction.tags, files=((path,),))
            for texts in read_source(file, Reading()):
                parts[number, comparable(texts)].append(part)
    return parts


def _write_direction(folder: Path, corpus: Corpus, direction: int, split: Split) -> Facts:
    """Writes one language pair's files, and counts their rows."""
    tags, names = corpus.directions[direction].tags, corpus.columns[direction].names
    text_names = ("source", "target") if UNKNOWN in tags or tags[0] == tags[1] else tags
    excluded: list[CorpusRow] = []

    def training_rows() -> Iterator[CorpusRow]:
        for row in corpus:
            if row.direction != direction or row.number in split.held_out:
                continue
            if row.number in split.excluded:
                excluded.append(row._replace(others=[split.excluded[row.number], *row.others]))
            else:
                yield row

    def write(part: str, rows: Iterable[CorpusRow], others: Sequence[str]) -> int:
        pairs = (ScoredPair(0, row.texts[0], row.texts[1], tags, row.others) for row in rows)
        output = PairOutput((str(folder / f"{part}.tsv"),), tags)
        return output.write(pairs, OutputColumns(others, has_score=False, text_names=text_names))

    counts: Facts = {"train": write("train", training_rows(), names)}
    for part in HELD_OUT:
        counts[part] = write(part, split.rows_of(part, direction), names)
    if excluded:
        counts["excluded"] = write("excluded", excluded, ["reason", *names])
    return counts


def _check_sizes(corpus: Corpus, split: Split, options: SplitOptions) -> None:
    """Refuses a held-out part that stays empty, and warns of one that is well short."""
    for (number, direction), part in itertools.product(enumerate(corpus.directions), HELD_OUT):
        found, wanted = len(split.rows_of(part, number)), getattr(options, part)
        cause = "documents that fit in it" if options.document else "well-formed, distinct pairs"
        message = f"{part} gets {found:,} of {wanted:,} rows: there are too few {cause}"
        require(found or not wanted, f"{direction.paths[0]}: {message}")
        if found < 0.9 * wanted:
            log.warning("%s: %s", direction.paths[0], message)


def split_files(options: SplitOptions) -> WrittenPairs:
    """Runs the `corpus split` command."""
    sources = [parse_source(spec, 2) for spec in options.pairs]
    tests = [parse_either(spec) for spec in options.exclude]
    _check_output(options.output, [path for x in (*sources, *tests) for path in x.paths])
    reading = options.reading()
    files = [file for source in sources for file in with_declared_languages(source, reading)]
    corpus = Corpus(files, options.document, reading)
    excluded = _exclude_test_sets(corpus, tests, reading, options) if tests else {}
    split = assign(corpus, excluded, _earlier_parts(corpus, options), options)
    _check_sizes(corpus, split, options)

    facts, folders, outputs = Facts(), {}, []
    with storage.whole_folder(options.output, RECORD) as root:
        for number, direction in enumerate(corpus.directions):
            folder = _name(direction) if len(corpus.directions) > 1 else ""
            folders[direction_key(direction)] = folder
            for part, count in _write_direction(root / folder, corpus, number, split).items():
                name = Path(folder, f"{part}.tsv").as_posix()
                facts[f"Rows in {name}"] = count
                outputs.append(f"{options.output.rstrip('/')}/{name}")
        record = {"format": FORMAT, "settings": _settings(options), "folders": folders}
        storage.write_json(str(root / RECORD), record)
    rows = sum(count for count in facts.values() if isinstance(count, int)) - len(split.excluded)
    return WrittenPairs(tuple(outputs), None, rows, facts | reading.facts())
