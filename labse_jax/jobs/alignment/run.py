"""Aligns two documents, or pairs up and aligns those of two folders."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from labse_jax.bitext.alignment.documents import own_weights, pair_documents
from labse_jax.bitext.alignment.early_exit import MIN_SENTENCES
from labse_jax.bitext.alignment.token_encoder import has_token_states
from labse_jax.bitext.alignment.untranslated import untranslated_prose
from labse_jax.bitext.selection import as_written, is_copy
from labse_jax.formats.documents.units import Unit
from labse_jax.formats.pair_output import PairOutput
from labse_jax.formats.rows import ScoredPair
from labse_jax.formats.sources import parse_source
from labse_jax.jobs.alignment.alignment import Alignment, group_texts
from labse_jax.jobs.alignment.groups import Groups
from labse_jax.jobs.alignment.options import AlignOptions, AlignSettings
from labse_jax.jobs.alignment.review import alignment_report
from labse_jax.jobs.alignment.sides import Side, embed_sides
from labse_jax.jobs.alignment.task import AlignDocuments, AlignWithEarlyExit
from labse_jax.jobs.bitext.documents import sentences_of_lines
from labse_jax.jobs.bitext.folders import choose_files
from labse_jax.jobs.bitext.job import Workspace, start_job
from labse_jax.jobs.bitext.options import Facts, WrittenPairs
from labse_jax.tasks.stages import Stage

_LOGGED_UNPAIRED = 5

log = logging.getLogger(__name__)


class Link(NamedTuple):
    """A group of sentences that translate each other, or one sentence without a partner.

    Attributes:
        score: The cosine of the two sides, or -1 if one is empty. After an early exit it is an
            estimate.
        source: The positions of the source's sentences in the input.
        target: The same for the target.
        confidence: The probability that the group is exactly right.
        source_text: The source's sentences, joined.
        target_text: The same for the target.
        copy: Whether the text is the same in both documents.
    """

    score: float
    source: tuple[int, ...]
    target: tuple[int, ...]
    confidence: float
    source_text: str
    target_text: str
    copy: bool


def _pair_documents(sides: Sequence[Side]) -> tuple[dict[int, int], Facts]:
    """Maps each source document to the target document that translates it, by their content."""
    if not any(side.is_many for side in sides):
        return {0: 0} if all(map(len, sides)) else {}, {}
    weights = [own_weights([*map(side.sentence_numbers, range(len(side.paths)))]) for side in sides]
    partners = dict(pair_documents(sides[0].embedded_document, sides[1].embedded_document, weights))
    facts: Facts = {"Pairs of documents": len(partners)}
    paired = set(partners), set(partners.values())
    for name, side, taken in zip(("Source", "Target"), sides, paired, strict=True):
        unpaired = [path for number, path in enumerate(side.paths) if number not in taken]
        facts[f"{name} documents left over"] = len(unpaired)
        for path in unpaired[:_LOGGED_UNPAIRED]:
            log.warning("No translation was found of %s", path)
    return partners, facts


def _align_documents(
    sides: Sequence[Side], partners: dict[int, int], max_group: int, workspace: Workspace
) -> Groups:
    """Aligns each pair of documents in a task of its own.

    Returns:
        All groups: those of the source's documents in turn, then the target's that have no partner.
    """
    source, target = sides
    tasks = {
        own: AlignDocuments.for_documents(sides, (own, other), max_group, workspace)
        for own, other in partners.items()
    }
    workspace.run([Stage("Aligning", " sentences", list(tasks.values()))])
    parts = []
    for number in range(len(source.paths)):
        if number in partners:
            origin = source.rows(number).start, target.rows(partners[number]).start
            parts.append(Groups.from_sizes(tasks[number].result(), origin))
        else:
            parts.append(Groups.alone(0, source.rows(number)))
    for number in sorted(set(range(len(target.paths))) - set(partners.values())):
        parts.append(Groups.alone(1, target.rows(number)))
    return Groups.concatenate(parts)


def _align_with_early_exit(
    sides: Sequence[Side], options: AlignSettings, workspace: Workspace
) -> Groups | None:
    """Aligns two long documents from the encoder's low layers, or returns None if they need all.

    Folders are paired by their sentence embeddings, and a threshold applies to exact cosines.
    """
    if options.full_depth or options.threshold is not None:
        return None
    if any(side.is_many or len(side) < MIN_SENTENCES for side in sides):
        return None
    if not has_token_states(workspace.encoder.embedder()):
        return None
    task = AlignWithEarlyExit.for_sides(sides, options.max_group, workspace)
    workspace.run([Stage("Aligning", " sentences", [task])])
    table = task.result()
    if not len(table):
        log.info("The encoder's low layers match too little of the text, so all layers are used")
        return None
    return Groups.from_sizes(table, (0, 0))


def _align_sides(
    sides: Sequence[Side], languages: Sequence[str], options: AlignSettings, workspace: Workspace
) -> Alignment:
    """Embeds, pairs and aligns the documents, sets copies apart, and applies the thresholds."""
    groups = _align_with_early_exit(sides, options, workspace)
    partners, facts = {0: 0}, Facts(Scores="estimated")
    if groups is None:
        embed_sides(sides, workspace)
        partners, facts = _pair_documents(sides)
        groups = _align_documents(sides, partners, options.max_group, workspace)

    paired = np.flatnonzero(groups.is_pair)
    pairs = [group_texts(sides, groups, at) for at in paired.tolist()]
    copies, untranslated = np.zeros((2, len(groups.cosines)), bool)
    untranslated[paired] = untranslated_prose(pairs, languages)
    copies[paired] = [is_copy(*pair) for pair in pairs]
    copies |= untranslated
    facts["Untranslated copies"] = int(copies.sum())
    if options.copies is None and untranslated.any():
        facts["Of those, prose that is left unaligned"] = int(untranslated.sum())
        groups, origins = groups.dissolve(untranslated)
        copies = copies[origins]

    kept = ~copies if options.copies == "drop" else np.ones(len(copies), bool)
    if options.threshold is not None:
        kept &= groups.is_pair & (as_written(groups.cosines) >= options.threshold)
    if options.min_confidence is not None:
        kept &= groups.is_pair & (as_written(groups.confidences) >= options.min_confidence)
    return Alignment(sides, partners, groups, copies, kept, facts)


def _column_names(options: AlignOptions) -> list[str]:
    """Names the columns that the flags add after the pair."""
    names = ["source_lines", "target_lines"] if options.ids else []
    if options.confidence:
        names.append("confidence")
    if options.copies == "flag":
        names.append("copy")
    return names


def _rows(
    alignment: Alignment, tags: tuple[str, ...], options: AlignOptions
) -> Iterator[ScoredPair]:
    """Yields the output's row for each kept group, with the columns of `_column_names`."""
    groups = alignment.groups
    for at in np.flatnonzero(alignment.is_kept).tolist():
        others = alignment.places(at) if options.ids else []
        if options.confidence:
            others.append(f"{groups.confidences[at]:.3f}")
        if options.copies == "flag":
            others.append("copy" if alignment.is_copy[at] else "")
        yield ScoredPair(float(groups.cosines[at]), *alignment.texts(at), tags, others)


def align(options: AlignOptions) -> WrittenPairs:
    """Runs the `align` command."""
    sources = [parse_source(spec, 1, folders=True) for spec in (options.source, options.target)]
    tags = tuple(source.tags[0] for source in sources)
    names = _column_names(options)
    output = PairOutput.parse(options.output, [tags], bool(names))
    with start_job(options, options, [path for x in sources for path in x.paths]) as job:
        sources = choose_files(sources, job.reading, options.copies in ("keep", "flag"))
        sides = [Side.read(source, job, options.split, options.unwrap) for source in sources]
        alignment = _align_sides(sides, [source.languages[0] for source in sources], options, job)
        if not alignment.groups.is_pair.any():
            log.warning("No sentence was paired: the texts do not seem to translate each other")
        report = alignment_report(alignment, tags, names, options)
        return job.write_results(output, _rows(alignment, tags, options), report, names)


def align_texts(
    texts: Sequence[Iterable[str]],
    languages: Sequence[str],
    options: AlignSettings,
    workspace: Workspace,
) -> Iterator[Link]:
    """Aligns two documents in memory, each given as its lines."""
    sides = [Side(workspace.folder), Side(workspace.folder)]
    for side, name, lines, language in zip(
        sides, ("sources", "targets"), texts, languages, strict=True
    ):
        units = (Unit(text, position) for position, text in enumerate(lines))
        side.add(name, sentences_of_lines(units, language, options.split, options.unwrap))
    alignment = _align_sides(sides, languages, options, workspace)
    groups = alignment.groups
    for at in np.flatnonzero(alignment.is_kept).tolist():
        source, target = map(Side.positions, sides, groups.members(at))
        score, confidence = float(groups.cosines[at]), float(groups.confidences[at])
        is_copied = bool(alignment.is_copy[at])
        yield Link(score, source, target, confidence, *alignment.texts(at), is_copied)
