"""The package's functions for text that is in memory, and short forms of `train` and `eval`.

Text comes as a list, a generator, a column, or a table with one column of text, and is counted
from 0 by its position. Blank and missing values keep their places. Each keyword is the flag of the
same name, and a mistake raises `UserError`.
"""

import contextlib
import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from labse_jax import jobs
from labse_jax.bitext.defaults import LONGEST_GROUP, MARGIN, NEIGHBOURS, PROBES, Rule
from labse_jax.display.progress import reporting
from labse_jax.errors import UserError, require
from labse_jax.inference.sentence_encoder import SentenceEncoder
from labse_jax.inference.text_inputs import pairs_of, texts_of, vectors_of
from labse_jax.jobs.alignment.options import AlignSettings
from labse_jax.jobs.alignment.run import Link, align_texts
from labse_jax.jobs.bitext.in_memory_search import Hit, SearchSettings, search_in_memory
from labse_jax.jobs.bitext.job import Workspace, open_workspace
from labse_jax.jobs.bitext.options import Copies, MarginName, SearchMethod
from labse_jax.jobs.evaluation.options import Evaluated
from labse_jax.jobs.filtering.options import FilterSettings
from labse_jax.jobs.filtering.steps import judge_stream
from labse_jax.jobs.filtering.verdicts import Verdict
from labse_jax.jobs.flags import Options
from labse_jax.jobs.mining.options import MineSettings, Retrieval
from labse_jax.jobs.mining.run import FlaggedMatch, Match, mine_in_memory
from labse_jax.jobs.scoring.options import ScoreSettings
from labse_jax.jobs.scoring.similarity import score_texts
from labse_jax.jobs.training.options import Trained
from labse_jax.languages import UNKNOWN, canonical_language
from labse_jax.model_folders.hub import DEFAULT_MODEL

Path = str | os.PathLike[str]
Model = Path | SentenceEncoder
Precision = Literal["auto", "float32", "bfloat16", "int8"]
Settings = TypeVar("Settings", ScoreSettings, FilterSettings, MineSettings, AlignSettings)
Checked = TypeVar("Checked", bound=Options[Any])


def _settings(kind: type[Checked], arguments: Mapping[str, Any]) -> Checked:
    """Checks a function's `arguments` as settings of this kind."""
    return kind(**{field.name: arguments[field.name] for field in dataclasses.fields(kind)})


@contextlib.contextmanager
def _session(
    kind: type[Settings], arguments: Mapping[str, Any]
) -> Iterator[tuple[Settings, Workspace]]:
    """Checks a function's `arguments` as settings of this kind, and opens a workspace for them."""
    settings = _settings(kind, arguments)
    try:
        with reporting(settings.progress), open_workspace(settings) as workspace:
            yield settings, workspace
    except OSError as error:
        raise UserError(str(error)) from error


def _two_languages(languages: Sequence[str] | None) -> tuple[str, ...]:
    """Checks and canonicalises the argument `languages`."""
    if languages is None:
        return UNKNOWN, UNKNOWN
    codes = list(texts_of(languages, "languages"))
    require(len(codes) == 2, 'languages must be two codes, as ("en", "de")')
    return tuple(map(canonical_language, codes))


def _two_sides(sources: Any, targets: Any, languages: Sequence[str]) -> list[Iterator[str]]:
    """Streams the stripped texts of the arguments `sources` and `targets`."""
    sides = zip((sources, targets), ("sources", "targets"), languages, strict=True)
    return [map(str.strip, texts_of(*side)) for side in sides]


def _texts_or_vectors(values: Any, name: str) -> Iterator[str] | np.ndarray:
    """Returns an argument as a matrix if it is one, and else streams its stripped texts."""
    vectors = vectors_of(values, name)
    return map(str.strip, texts_of(values, name)) if vectors is None else vectors


def score(
    pairs: Iterable[Sequence[str]],
    model: Model = DEFAULT_MODEL,
    *,
    languages: Sequence[str] | None = None,
    margin: MarginName = "absolute",
    match_words: bool = False,
    neighbours: int = NEIGHBOURS,
    search: SearchMethod = "auto",
    probes: int = PROBES,
    precision: Precision = "auto",
    prompt: str | None = None,
    exact_tokens: bool = False,
    workdir: Path | None = None,
    beam: bool = False,
    beam_options: str = "",
    progress: bool = False,
) -> np.ndarray:
    """Scores sentence pairs by the cosine of their embeddings, or by a margin.

    Args:
        pairs: Each is a source and a target. A table may have two columns, or `translation`.
        model: A Hugging Face name, a folder or a `SentenceEncoder`.
        languages: Two codes, which choose the sides of a table by name.
        margin: `absolute` is the cosine. `distance` and `ratio` compare it with the mean cosine of
            the two sentences' nearest neighbours among these pairs.
        match_words: Rates the target as a translation of the source, by their tokens too.
        neighbours: The k nearest neighbours of a margin.
        search: How they are found. `auto` is exact up to about 100,000 by 100,000 sentences.
        probes: The inverted lists that an approximate search visits.
        precision, prompt, exact_tokens: As for `SentenceEncoder`.
        workdir: Keeps finished parts here for later calls.
        beam, beam_options: Run the work on Apache Beam, with these flags.
        progress: Shows progress and logs on standard error.

    Returns:
        A float32 score for each pair, in order. A pair with an empty side scores -1.

    Example:
        pairs = [("Good morning.", "Guten Morgen."), ("Good morning.", "Drei Äpfel.")]
        print(labse_jax.score(pairs))
    """
    with _session(ScoreSettings, locals()) as (settings, workspace):
        return score_texts(pairs_of(pairs, _two_languages(languages)), settings, workspace)


def judge(
    pairs: Iterable[Sequence[str]],
    languages: Sequence[str] | None = None,
    model: Model = DEFAULT_MODEL,
    *,
    without: Sequence[Rule] = (),
    threshold: float | None = None,
    top_fraction: float | None = None,
    max_words: int | None = None,
    drop_near_duplicates: bool = False,
    full_depth: bool = False,
    screen: Path | None = None,
    screen_share: float | None = None,
    screen_minutes: float | None = None,
    precision: Precision = "auto",
    prompt: str | None = None,
    exact_tokens: bool = False,
    workdir: Path | None = None,
    beam: bool = False,
    beam_options: str = "",
    progress: bool = False,
) -> list[Verdict]:
    """Decides which pairs are good translations, as the `filter` command does.

    Args:
        pairs: Each is a source and a target. A table may have two columns, or `translation`.
        languages: The two sides' codes. Without them, no language is checked.
        model: A Hugging Face name, a folder or a `SentenceEncoder`.
        without: Rules to switch off.
        threshold: The lowest score to keep, in place of the filter's own.
        top_fraction: Keeps the best pairs, up to this share of all.
        max_words: Keeps the best pairs, up to this many words on the first side.
        drop_near_duplicates: Keeps only the first of pairs that differ in numbers or a few letters.
        full_depth: Runs even unrelated sides through all layers. By default they score 0.
        screen: A fast student model that scores everything, so that `model` encodes little.
            With `"auto"`, one is made from the input.
        screen_share, screen_minutes: How much of the text `model` then encodes, or for how long.
        precision, prompt, exact_tokens: As for `SentenceEncoder`.
        workdir, beam, beam_options, progress: As for `score`.

    Returns:
        A `Verdict` for each pair, in order.

    Example:
        pairs = [("Take 5 mg a day.", "Nehmen Sie täglich 50 mg.")]
        print(labse_jax.judge(pairs, languages=("en", "de")))
    """
    with _session(FilterSettings, locals()) as (settings, workspace):
        named = _two_languages(languages)
        return list(judge_stream(pairs_of(pairs, named), named, settings, workspace))


def mine(
    sources: Iterable[str] | np.ndarray,
    targets: Iterable[str] | np.ndarray,
    model: Model = DEFAULT_MODEL,
    *,
    margin: MarginName = MARGIN,
    retrieval: Retrieval = "max",
    threshold: float | Literal["auto"] | None = None,
    target_precision: float | None = None,
    copies: Copies = "keep",
    full_depth: bool = False,
    neighbours: int = NEIGHBOURS,
    search: SearchMethod = "auto",
    probes: int = PROBES,
    screen: Path | None = None,
    screen_share: float | None = None,
    screen_minutes: float | None = None,
    precision: Precision = "auto",
    prompt: str | None = None,
    exact_tokens: bool = False,
    workdir: Path | None = None,
    beam: bool = False,
    beam_options: str = "",
    progress: bool = False,
) -> list[Match] | list[FlaggedMatch]:
    """Finds the translations in two collections, by margin scores (Artetxe and Schwenk, 2019).

    Args:
        sources: Sentences in any order, or a matrix of their embeddings.
        targets: Likewise. Some of them translate sources.
        model: A Hugging Face name, a folder or a `SentenceEncoder`.
        margin: The score, as for `score`.
        retrieval: Each source's best match (`fwd`), each target's (`bwd`), the mutual ones
            (`intersect`), or both directions made one-to-one (`max`).
        threshold: The lowest score to return. By default it is estimated from the scores.
        target_precision: Has that estimate aim at this share of right pairs, not at the best F1.
        copies: Whether to `keep`, `flag` or `drop` pairs whose sides are the same text.
        full_depth: Embeds every sentence with all layers, so that each score is exact. A
            `threshold` or a `workdir` does that too.
        neighbours, search, probes: As for `score`.
        screen, screen_share, screen_minutes: As for `judge`.
        precision, prompt, exact_tokens: As for `SentenceEncoder`.
        workdir, beam, beam_options, progress: As for `score`.

    Returns:
        A `Match` for each pair, best first, or with `copies="flag"` a `FlaggedMatch`. A repeated
        sentence has its first position.

    Example:
        english = ["The cat sleeps.", "The train is late."]
        german = ["Der Zug hat Verspätung.", "Die Katze schläft."]
        for match in labse_jax.mine(english, german):
            print(match.score, english[match.source], german[match.target])
    """
    with _session(MineSettings, locals()) as (settings, workspace):
        sides = [_texts_or_vectors(sources, "sources"), _texts_or_vectors(targets, "targets")]
        matches = mine_in_memory(sides, settings, workspace)
        if copies == "flag":
            return list(matches)
        return [Match(match.score, match.source, match.target) for match in matches]


def search(
    queries: Iterable[str] | np.ndarray,
    corpus: Iterable[str] | np.ndarray,
    top_k: int = 5,
    model: Model = DEFAULT_MODEL,
    *,
    search: SearchMethod = "auto",
    probes: int = PROBES,
    precision: Precision = "auto",
    prompt: str | None = None,
    exact_tokens: bool = False,
    progress: bool = False,
) -> list[list[Hit]]:
    """Finds the sentences of a corpus that are nearest to each query by cosine, in any language.

    Args:
        queries: Sentences, or a matrix of their embeddings.
        corpus: Likewise. To search one corpus often, embed it once with `SentenceEncoder.encode`.
        top_k: The most hits for each query.
        model: A Hugging Face name, a folder or a `SentenceEncoder`. Only text needs it.
        search, probes: As for `score`.
        precision, prompt, exact_tokens: As for `SentenceEncoder`.
        progress: Shows progress and logs on standard error.

    Returns:
        For each query its hits, best first, each with a `score` and an `index` into the corpus. A
        blank text is no hit and has none, nor is one in characters that the model does not know.

    Example:
        memory = ["Der Zug hat Verspätung.", "Die Katze schläft."]
        (hits,) = labse_jax.search(["The cat is asleep."], memory, top_k=1)
        print(hits[0].score, memory[hits[0].index])
    """
    settings = _settings(SearchSettings, locals())
    with reporting(progress):
        sides = _texts_or_vectors(queries, "queries"), _texts_or_vectors(corpus, "corpus")
        return search_in_memory(*sides, settings)


def align(
    sources: Iterable[str],
    targets: Iterable[str],
    model: Model = DEFAULT_MODEL,
    *,
    languages: Sequence[str] | None = None,
    split: bool = False,
    unwrap: bool = False,
    threshold: float | None = None,
    min_confidence: float | None = None,
    max_group: int = LONGEST_GROUP,
    copies: Copies | None = None,
    full_depth: bool = False,
    precision: Precision = "auto",
    prompt: str | None = None,
    exact_tokens: bool = False,
    workdir: Path | None = None,
    beam: bool = False,
    beam_options: str = "",
    progress: bool = False,
) -> list[Link]:
    """Aligns the sentences of a document with those of its translation.

    Args:
        sources: The document's sentences, in order. A blank one ends a paragraph.
        targets: Those of the translation.
        model: A Hugging Face name, a folder or a `SentenceEncoder`.
        languages: The two sides' codes, which choose the rules for `split`.
        split: Takes each text for a paragraph, and splits it into sentences.
        unwrap: First joins the texts between blank ones, as for hard-wrapped lines.
        threshold: Returns only groups with at least this cosine, and no unaligned sentences.
        min_confidence: Returns only groups that are at least this likely to be right.
        max_group: The most sentences on one side of a group.
        copies: Whether to `keep`, `flag` or `drop` text that is the same on both sides. By
            default, untranslated prose is left unaligned.
        full_depth: Embeds every sentence with all layers, so that each score is the exact cosine.
            A `threshold` does that too.
        precision, prompt, exact_tokens: As for `SentenceEncoder`.
        workdir, beam, beam_options, progress: As for `score`.

    Returns:
        A `Link` for each group, in order. Without a threshold, every sentence is in one.

    Example:
        english = ["The shop opens at nine. It closes at six."]
        german = ["Der Laden öffnet um neun und schließt um sechs."]
        for link in labse_jax.align(english, german, split=True):
            print(link.confidence, link.source_text, link.target_text)
    """
    with _session(AlignSettings, locals()) as (settings, workspace):
        named = _two_languages(languages)
        return list(align_texts(_two_sides(sources, targets, named), named, settings, workspace))


def train(
    gin_file: Path | Sequence[Path],
    workdir: Path,
    *,
    bindings: Sequence[str] = (),
    gin_bindings: Sequence[str] = (),
    init: Path | None = None,
    pairs: Sequence[str] = (),
    mono: Sequence[str] = (),
    replay: Sequence[str] = (),
    validation: Sequence[str] = (),
    selected: Sequence[str] = (),
    miner: Path | None = None,
    skip_bad_rows: bool = False,
    encoding: Sequence[str] = (),
    prepare_only: bool = False,
    beam: bool = False,
    beam_options: str = "",
    pod: bool = False,
    coordinator: str | None = None,
    hosts: int | None = None,
    host_index: int | None = None,
    progress: bool = False,
) -> Trained:
    """Trains an encoder or a translation model from text files, or resumes such a run.

    Args:
        gin_file: One file of settings or several: paths, or shipped names such as `finetune.gin`.
        workdir: Where the run lives: a folder or `gs://`.
        bindings, gin_bindings: Settings that override the files, as `Ranking.steps = 5000`.
        init: The model to start from, with its vocabulary.
        pairs: Parallel text, as `en-de=pairs.tsv`.
        mono: Monolingual text, as `de=text.txt`, or a folder from `corpus clean`.
        replay: For fine-tuning, text whose embeddings must stay as they are.
        validation: Development pairs, which choose the checkpoint.
        selected: For a translation model, the pairs of the second phase.
        miner: The model that finds hard negatives.
        skip_bad_rows: Counts and skips rows that cannot be used, instead of stopping.
        encoding: Of text in a legacy code page.
        prepare_only: Stops once the vocabulary and the shards are ready.
        beam, beam_options: Prepare those on Apache Beam, with these flags.
        pod: Joins the other workers of a TPU slice.
        coordinator, hosts, host_index: Join several hosts elsewhere: the address of host 0, their
            number, and this one's index.
        progress: Shows progress and logs on standard error.

    Returns:
        The held-out results, and in `model` the new model's folder.

    Example:
        run = labse_jax.train("finetune.gin", "runs/kab", pairs=["en-kab=eng-kab.tsv.gz"])
        encoder = labse_jax.SentenceEncoder(run.model)
    """
    arguments: dict[str, Any] = dict(locals())
    del arguments["bindings"]
    require(not (bindings and gin_bindings), "give bindings or gin_bindings, not both")
    arguments["gin_bindings"] = bindings or gin_bindings
    return jobs.train(**arguments)


def evaluate(
    benchmark: Literal["tatoeba", "bucc", "un", "sts", "qe", "pairs"],
    data: Path,
    model: Model = DEFAULT_MODEL,
    *,
    languages: Sequence[str] = (),
    split: Literal["dev", "test"] | None = None,
    against: Sequence[Path] | None = None,
    match_words: bool = False,
    skip_bad_rows: bool = False,
    encoding: Sequence[str] = (),
    plot: Path | None = None,
    precision: Precision = "float32",
    prompt: str | None = None,
    exact_tokens: bool = False,
    progress: bool = False,
) -> Evaluated:
    """Scores a model on one of the LaBSE paper's benchmarks, or on your own pairs.

    Args:
        benchmark: Which one. `qe` is WMT20's quality estimation.
        data: The folder with the publisher's files, or for `pairs`, as `en-de=dev.tsv`.
        model: A Hugging Face name, a folder or a `SentenceEncoder`.
        languages: Only these. Tatoeba also takes the groups 14, 36, 82 and zero-shot.
        split: For `qe`. The default is the test set.
        against: Models to compare with: one for `qe`, any number for `pairs`.
        match_words: For `qe`, rates as `score(match_words=True)` does.
        skip_bad_rows, encoding: For `pairs`, as for `train`.
        plot: Also draws the result, to a `.png`, `.svg` or `.pdf` file.
        precision, prompt, exact_tokens: As for `SentenceEncoder`.
        progress: Shows progress and logs on standard error.

    Returns:
        Named tables of results, which print beside the paper's figures.

    Example:
        print(labse_jax.evaluate("tatoeba", data="tatoeba", languages=["de", "th"]))
    """
    arguments: dict[str, Any] = dict(locals())
    return jobs.evaluate(**arguments)
