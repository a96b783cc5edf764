"""`corpus clean`: plans the pipeline, runs it, and puts its shards in place."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from labse_jax import __version__, storage
from labse_jax.config.gin_files import load_cleaning
from labse_jax.corpus.cleaner import UNSURE
from labse_jax.corpus.settings import Cleaning
from labse_jax.corpus.tally import Tally
from labse_jax.display.tables import printable
from labse_jax.errors import UserError, require
from labse_jax.formats.corpus_folder import FORMAT, MANIFEST, PARTS_FOLDER
from labse_jax.formats.dumps.documents import require_readable
from labse_jax.formats.lines import read_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.sources import Source
from labse_jax.jobs.corpus.inputs import parse_inputs
from labse_jax.jobs.corpus.options import Cleaned, CleanOptions
from labse_jax.jobs.corpus.parts import CleanedPart, CleaningPlan, CleanInput
from labse_jax.jobs.corpus.pipeline import Writer, run_pipeline, writers_of
from labse_jax.jobs.corpus.report import count, summary, write_report
from labse_jax.tasks.beam import Beam
from labse_jax.tasks.scratch import scratch_folder
from labse_jax.tasks.stages import key_of, unfinished

_SHARDS = "*/" + "[0-9]" * 5 + "-" + "[0-9]" * 5 + ".txt"
_NAMED_DAMAGE = 10
# Raised when the same settings come to give other sentences, so that no old part is reused.
_RULES = 3

log = logging.getLogger(__name__)


def _plan(sources: Sequence[Source], recipe: CleaningPlan, output: str) -> list[CleanInput]:
    """A part is named by its input's content and by all else that decides what it holds."""
    how = dataclasses.replace(recipe.how, deduplicate=True, bad_words=None)
    classifier = recipe.classifier and storage.fingerprint(recipe.classifier)
    shared = key_of(__version__, _RULES, how, recipe.bad_words, classifier)

    def task(path: str, language: str) -> CleanInput:
        require_readable(path)
        size = storage.filesystem(path).size(path)
        encoding = Reading(encodings=recipe.encodings).encoding_of(path)
        key = key_of(shared, language, encoding, size, storage.fingerprint(path))
        return CleanInput(
            path, language, size, recipe, CleanedPart(f"{output}/{PARTS_FOLDER}/{key}")
        )

    named = [
        (path, source.languages[0])
        for source in sources
        for path in source.paths
        # The output may lie inside a folder of inputs.
        if not storage.is_within(path, output)
    ]
    require(named, "every input lies inside --output")
    with ThreadPoolExecutor(8) as pool:
        return list(pool.map(task, *zip(*named, strict=True)))


def clean(
    sources: Sequence[Source],
    output: str,
    how: Cleaning,
    classifier: str | None,
    beam: Beam,
    encodings: Sequence[str] = (),
) -> Tally:
    folder, names = storage.absolute(output), storage.names_in(output)
    require(
        {MANIFEST, PARTS_FOLDER} & set(names)
        or not (names or storage.filesystem(output).isfile(output)),
        f"{output} exists and is not a labse-jax corpus; choose another --output",
    )
    for path in (
        path for source in sources for path in source.named if storage.is_within(path, folder)
    ):
        raise UserError(
            f"{path} lies in --output, whose corpus would be replaced; choose another --output"
        )
    before = storage.read_versioned(f"{folder}/{MANIFEST}", FORMAT) if MANIFEST in names else {}
    bad_words = tuple(read_lines(how.bad_words)) if how.bad_words else ()
    recipe = CleaningPlan(how, bad_words, classifier, tuple(encodings))
    judge = recipe.load_classifier()
    inputs = _plan(sources, recipe, folder)
    run = key_of(how.deduplicate, [os.path.basename(task.part.stem) for task in inputs])
    if before.get("run") == run and all(storage.exists(f"{folder}/{x}") for x in before["shards"]):
        log.info("%s already holds this corpus", output)
        return Tally(**before["tally"])

    beam.check(folder, *(task.path for task in inputs))
    with scratch_folder(f"{folder}/{PARTS_FOLDER}", keep=True) as scratch:
        writers = writers_of(inputs, f"{scratch}/new")
        to_do = unfinished("Cleaning", inputs)
        log.info("Cleaning %s input(s)", f"{len(to_do):,}")
        busy = max(len(to_do), len(writers))
        run_pipeline(inputs, to_do, writers, beam._replace(processes=min(beam.processes, busy)))
        tally, shards = _gather(inputs, writers)
        judged = sorted(judge.languages) if judge and how.min_quality else None
        manifest: dict[str, Any] = {
            "format": FORMAT,
            "written_by": __version__,
            "run": run,
            "settings": dataclasses.asdict(how),
            "classifier_languages": judged,
            "shards": shards,
            "tally": dataclasses.asdict(tally),
        }
        _replace_shards(folder, writers[0].folder, list(shards))
        write_report(f"{folder}/report.html", output, len(inputs), tally, judged)
        storage.write_json(f"{folder}/{MANIFEST}", manifest)
    return tally


def _gather(
    inputs: Sequence[CleanInput], writers: Sequence[Writer]
) -> tuple[Tally, dict[str, int]]:
    tally, shards = Tally(), dict[str, int]()
    for task in inputs:
        tally.absorb(task.part.read()[1], task.path)
    for writer in writers:
        record = storage.read_json(writer.record)
        tally.absorb(Tally(**record["tally"]))
        shards |= record["shards"]
    return tally, dict(sorted(shards.items()))


def _replace_shards(folder: str, staged: str, names: Sequence[str]) -> None:
    """The manifest goes first and comes back last: without it, nothing reads the folder."""
    files = storage.filesystem(folder)
    for old in storage.glob_in(folder, MANIFEST) + storage.glob_in(folder, _SHARDS):
        files.rm_file(old)
        if not storage.is_remote(old) and not os.listdir(os.path.dirname(old)):
            os.rmdir(os.path.dirname(old))
    for name in names:
        if not storage.is_remote(folder):
            os.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
        files.mv(f"{staged}/{name}", f"{folder}/{name}")
    files.rm(staged, recursive=True)


def clean_as_asked(options: CleanOptions) -> Cleaned:
    sources = parse_inputs(options.inputs, "clean")
    how = load_cleaning(options.gin_file, options.gin_bindings)
    beam = Beam(options.beam_options, options.processes)
    tally = clean(sources, options.output, how, options.classifier, beam, options.encoding)
    for line in tally.damage[:_NAMED_DAMAGE]:
        log.warning("Skipped %s", printable(line))
    counts = tally.documents, tally.damaged, count(tally, UNSURE)
    output, classified = options.output.rstrip("/"), bool(options.classifier)
    return Cleaned(output, summary(tally), *counts, classified, tally.left_out)
