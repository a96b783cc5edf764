"""The `corpus harvest` command: reads, pairs, aligns and filters, and writes pairs and a report."""

import logging
from collections.abc import Iterator, Sequence

from labse_jax import storage
from labse_jax.corpus.identification import language_group
from labse_jax.errors import require
from labse_jax.formats.pair_output import PairOutput
from labse_jax.formats.reading import Reading
from labse_jax.formats.rows import OutputColumns, ScoredPair
from labse_jax.formats.sources import Source
from labse_jax.jobs.bitext.job import Workspace, open_workspace
from labse_jax.jobs.bitext.options import WrittenPairs
from labse_jax.jobs.corpus.inputs import parse_inputs
from labse_jax.jobs.filtering.steps import judge_stream
from labse_jax.jobs.harvesting.aligning import Alignments
from labse_jax.jobs.harvesting.options import HarvestOptions
from labse_jax.jobs.harvesting.page_store import PageStore
from labse_jax.jobs.harvesting.pairing import pair_pages
from labse_jax.jobs.harvesting.reading import plan_reading
from labse_jax.jobs.harvesting.report import HarvestReport
from labse_jax.languages import canonical_language
from labse_jax.tasks.stages import Stage

_ADDRESS_COLUMNS = ("source_url", "target_url")

log = logging.getLogger(__name__)


def _store_pages(
    sources: Sequence[Source], store: PageStore, options: HarvestOptions, workspace: Workspace
) -> Reading:
    """Reads all pages into the store. Returns the counts of what was left out."""
    reading, damage = Reading(encodings=options.encoding), list[str]()
    tasks = plan_reading(sources, reading, workspace.folder, options.report)
    workspace.run([Stage("Reading pages", "B", tasks)])
    groups = {language_group(canonical_language(tag)) for tag in options.tags}
    for task in tasks:
        repeats = store.add(task.pages(reading.left_out, damage), groups)
        reading.left_out["further copies of one address"] += repeats
    for message in damage:
        log.warning("Skipped %s", message)
    require(store.sites(), f"{sources[0].named[0]} holds no page that can be read")
    return reading


def _kept_pairs(
    alignments: Alignments,
    language: int,
    report: HarvestReport,
    options: HarvestOptions,
    workspace: Workspace,
) -> Iterator[ScoredPair]:
    """Filters one language pair's aligned groups as one corpus, and counts them in the report."""
    tags = options.tags[0], options.tags[language]
    pairs = (pair for pages in alignments.of_language(language) for pair in pages.pairs)
    verdicts = judge_stream(pairs, tuple(map(canonical_language, tags)), options, workspace)
    for pages in alignments.of_language(language):
        report.add_pages(language, pages)
        for pair, verdict in zip(pages.pairs, verdicts, strict=False):
            report.add_pair(language, pages, pair, verdict)
            if verdict.keep:
                yield ScoredPair(verdict.score, *pair, tags, pages.addresses)


def harvest(options: HarvestOptions) -> WrittenPairs:
    """Runs the `corpus harvest` command."""
    sources, tags = parse_inputs(options.inputs, "harvest"), options.tags
    folder = options.output.rstrip("/")
    outputs = [f"{folder}/{tags[0]}-{tag}.{options.format}" for tag in tags[1:]]
    report_path = options.report
    storage.require_writable([*outputs, report_path], [x for own in sources for x in own.named])
    if beam := options.runner():
        beam.check(options.workdir or f"{folder}.work", *(x for own in sources for x in own.paths))

    with open_workspace(options, f"{folder}.work") as workspace:
        with PageStore.inside(workspace.folder) as store:
            reading = _store_pages(sources, store, options, workspace)
            sites, page_pairs = pair_pages(store, options, workspace)
            alignments = Alignments(store, page_pairs, tags, workspace)
        report, rows = HarvestReport(tags, sites, page_pairs), 0
        for language, path in enumerate(outputs, 1):
            own_tags = tags[0], tags[language]
            pairs = _kept_pairs(alignments, language, report, options, workspace)
            columns = OutputColumns(_ADDRESS_COLUMNS, text_names=own_tags)
            written = PairOutput((path,), own_tags).write(pairs, columns)
            if not written:
                log.warning("No pairs were found for %s-%s", *own_tags)
            rows += written
        facts = report.facts() | reading.facts()
        report.write(report_path, f"Harvest of {sources[0].named[0]}", facts)
    log.info("Wrote %s row(s) and report.html to %s", f"{rows:,}", folder)
    return WrittenPairs(tuple(outputs), report_path, rows, facts)
