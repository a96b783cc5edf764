"""`corpus clean`: plans the pipeline, runs it, and puts its shards in place."""

import dataclasses
import logging
import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from labse_jax import __version__, storage
from labse_jax.config.gin_files import load_cleaning
from labse_jax.corpus.tally import Outcome, Tally
from labse_jax.display.tables import printable
from labse_jax.errors import require
from labse_jax.formats.corpus_folder import FORMAT, MANIFEST, PARTS_FOLDER
from labse_jax.formats.dumps.documents import require_readable
from labse_jax.formats.lines import read_lines
from labse_jax.formats.reading import Reading
from labse_jax.formats.sources import Source
from labse_jax.jobs.corpus.inputs import parse_inputs
from labse_jax.jobs.corpus.options import CleanedCorpus, CleanOptions
from labse_jax.jobs.corpus.parts import CleanedPart, CleaningPlan, CleaningTask
from labse_jax.jobs.corpus.pipeline import run_pipeline
from labse_jax.jobs.corpus.report import summary_rows, write_report
from labse_jax.jobs.corpus.shards import SHARD_PATTERN, ShardWriter, plan_writers
from labse_jax.tasks.beam import Beam
from labse_jax.tasks.scratch import scratch_folder
from labse_jax.tasks.stages import key_of, unfinished

# Raise this when the same settings come to give other sentences, so that no old part is reused.
_RULES_VERSION = 3
_MAX_LOGGED_DAMAGE = 10
_FINGERPRINT_THREADS = 8

log = logging.getLogger(__name__)


def clean_as_asked(options: CleanOptions) -> CleanedCorpus:
    """Runs `corpus clean`: turns dumps into deduplicated sentences by language, with C4's rules."""
    sources = parse_inputs(options.inputs, "clean")
    settings = load_cleaning(options.gin_file, options.gin_bindings)
    _check_output(options.output, sources)
    bad_words = tuple(read_lines(settings.bad_words)) if settings.bad_words else ()
    plan = CleaningPlan(settings, bad_words, options.classifier, tuple(options.encoding))
    beam = Beam(options.beam_options, options.processes)
    tally = _build_corpus(sources, plan, options.output, beam)
    for message in tally.damage[:_MAX_LOGGED_DAMAGE]:
        log.warning("Skipped %s", printable(message))
    return CleanedCorpus(
        output=options.output.rstrip("/"),
        languages=summary_rows(tally),
        documents=tally.documents,
        damaged=tally.damaged,
        unsure=tally.total(Outcome.LANGUAGE_UNSURE),
        classified=bool(options.classifier),
        left_out=tally.left_out,
    )


def _check_output(output: str, sources: Sequence[Source]) -> None:
    """Refuses an output folder that holds an input, or anything other than an earlier corpus."""
    names = storage.names_in(output)
    is_corpus = MANIFEST in names or PARTS_FOLDER in names
    is_unused = not names and not storage.filesystem(output).isfile(output)
    require(
        is_corpus or is_unused,
        f"{output} exists and is not a labse-jax corpus; choose another --output",
    )
    for source in sources:
        for path in source.named:
            require(
                not storage.is_within(path, output),
                f"{path} lies in --output, whose corpus would be replaced; choose another --output",
            )


def _build_corpus(sources: Sequence[Source], plan: CleaningPlan, output: str, beam: Beam) -> Tally:
    """Brings the corpus in `output` up to date, redoing only what has changed, and gives its tally.

    The shards are written to a staging folder, and replace the old ones only once all exist.
    """
    folder = storage.absolute(output)
    manifest_path = f"{folder}/{MANIFEST}"
    manifest = (
        storage.read_versioned(manifest_path, FORMAT) if storage.exists(manifest_path) else {}
    )
    classifier_languages = _classifier_languages(plan)
    tasks = _plan_tasks(sources, plan, folder)
    part_keys = [os.path.basename(task.part.stem) for task in tasks]
    run_key = key_of(plan.settings.deduplicate, part_keys)
    is_same_run = manifest.get("run") == run_key
    if is_same_run and all(storage.exists(f"{folder}/{name}") for name in manifest["shards"]):
        log.info("%s already holds this corpus", output)
        return Tally.from_json(manifest["tally"])

    beam.check(folder, *(task.path for task in tasks))
    with scratch_folder(f"{folder}/{PARTS_FOLDER}", keep=True) as scratch:
        staging = f"{scratch}/new"
        shards, tally = _clean_and_deduplicate(tasks, plan_writers(tasks, staging), beam)
        _replace_shards(folder, staging, list(shards))
        write_report(f"{folder}/report.html", output, len(tasks), tally, classifier_languages)
        manifest = {
            "format": FORMAT,
            "written_by": __version__,
            "run": run_key,
            "settings": dataclasses.asdict(plan.settings),
            "classifier_languages": classifier_languages,
            "shards": shards,
            "tally": dataclasses.asdict(tally),
        }
        storage.write_json(manifest_path, manifest)
    return tally


def _classifier_languages(plan: CleaningPlan) -> list[str] | None:
    """Loads the quality classifier to list its languages. Returns None if it is not in use."""
    classifier = plan.load_classifier()
    return sorted(classifier.languages) if classifier and plan.settings.min_quality else None


def _plan_tasks(sources: Sequence[Source], plan: CleaningPlan, folder: str) -> list[CleaningTask]:
    """Makes a task for each input file, whose part is named by a hash of content and settings."""
    # Deduplication comes after the parts, and the bad words count by content and not by path.
    settings = dataclasses.replace(plan.settings, deduplicate=True, bad_words=None)
    classifier = plan.classifier_path and storage.fingerprint(plan.classifier_path)
    plan_key = key_of(__version__, _RULES_VERSION, settings, plan.bad_words, classifier)

    def plan_task(path: str, language: str) -> CleaningTask:
        """Checks one input's format, and hashes its content to name its part."""
        require_readable(path)
        size = storage.filesystem(path).size(path)
        encoding = Reading(encodings=plan.encodings).encoding_of(path)
        key = key_of(plan_key, language, encoding, size, storage.fingerprint(path))
        return CleaningTask(
            path, language, size, plan, CleanedPart(f"{folder}/{PARTS_FOLDER}/{key}")
        )

    paths, languages = [], []
    for source in sources:
        for path in source.paths:
            # The output may lie inside a folder of inputs.
            if not storage.is_within(path, folder):
                paths.append(path)
                languages.append(source.languages[0])
    require(paths, "every input lies inside --output")
    with ThreadPoolExecutor(_FINGERPRINT_THREADS) as pool:
        return list(pool.map(plan_task, paths, languages))


def _clean_and_deduplicate(
    tasks: Sequence[CleaningTask], writers: Sequence[ShardWriter], beam: Beam
) -> tuple[dict[str, int], Tally]:
    """Runs the Beam pipeline, and returns each shard's number of sentences and the total tally."""
    remaining = unfinished("Cleaning", tasks)
    log.info("Cleaning %s input(s)", f"{len(remaining):,}")
    useful_processes = min(beam.processes, max(len(remaining), len(writers)))
    run_pipeline(tasks, remaining, writers, beam._replace(processes=useful_processes))

    tally = Tally()
    for task in tasks:
        tally.merge(task.part.read_tally(), task.path)
    shards: dict[str, int] = {}
    for writer in writers:
        writer_shards, writer_tally = writer.read_record()
        shards |= writer_shards
        tally.merge(writer_tally)
    return dict(sorted(shards.items())), tally


def _replace_shards(folder: str, staging: str, names: Sequence[str]) -> None:
    """Deletes a corpus's manifest and old shards, and moves the new ones in from `staging`.

    The manifest goes first, because nothing reads the folder without it. The caller writes it last.
    """
    files = storage.filesystem(folder)
    # A bucket has no folders to remove or to create.
    is_local = not storage.is_remote(folder)
    for old in storage.glob_in(folder, MANIFEST) + storage.glob_in(folder, SHARD_PATTERN):
        files.rm_file(old)
        if is_local and not os.listdir(os.path.dirname(old)):
            os.rmdir(os.path.dirname(old))
    for name in names:
        if is_local:
            os.makedirs(os.path.dirname(f"{folder}/{name}"), exist_ok=True)
        files.mv(f"{staging}/{name}", f"{folder}/{name}")
    files.rm(staging, recursive=True)
