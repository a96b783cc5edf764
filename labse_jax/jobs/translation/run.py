"""Runs `translate`: translates a text file line for line, and scores it against references."""

import logging
from collections.abc import Iterator, Sequence

from labse_jax import storage
from labse_jax.display.progress import progress_bar
from labse_jax.errors import require
from labse_jax.evaluation.translation import translation_scores
from labse_jax.formats.files import open_compressed
from labse_jax.formats.registry import holds_lines
from labse_jax.formats.source_rows import read_in_place
from labse_jax.formats.sources import parse_source
from labse_jax.inference.translator import Translator
from labse_jax.jobs.embedding.run import Survey, survey, windows
from labse_jax.jobs.shared_options import Table
from labse_jax.jobs.translation.options import TranslateOptions
from labse_jax.model_folders.translation_model import load_translation_model
from labse_jax.tasks.outputs import is_whole_file
from labse_jax.tasks.scratch import scratch_beside
from labse_jax.tasks.stages import key_of

log = logging.getLogger(__name__)


def translate(options: TranslateOptions) -> Table:
    """Translates a file by beam search, resumably, and scores it if there are references."""
    require(
        holds_lines(options.output),
        f"{options.output}: a translation is written as lines of text",
    )
    source = survey(options.input, options.output, options.encoding)
    references = _read_references(options.references, source, options.output)
    model = load_translation_model(options.model)
    translator = Translator(model, options.precision, options.beams, options.length_penalty)
    key = key_of(model.fingerprint(), options.precision, options.beams, options.length_penalty)
    scored_lines = len(references[0]) if references else 0
    with scratch_beside(options.output) as folder:
        hypotheses = _write_translation(
            source, translator, options.output, f"{folder}/{key}", scored_lines
        )
        scores = []
        if references:
            scores = translation_scores(hypotheses, references, model.languages[1])
    log.info("Wrote %s line(s) to %s", f"{source.lines:,}", options.output)
    return Table(scores)


def _read_references(paths: Sequence[str], source: Survey, output: str) -> list[list[str]]:
    """Reads each reference file, after checking that it has a line for each of the input's.

    Blank lines at the end of a file are not counted, and are not returned.
    """
    if not paths:
        return []
    needed = _count_lines_to_last_text(list(source.read()))
    require(needed, f"{source.path} holds no text to score")
    references = []
    for path in paths:
        storage.require_writable([output], parse_source(path, 1).paths)
        lines = list(read_in_place(path, source.encodings))
        found = _count_lines_to_last_text(lines)
        require(
            len(lines) >= needed and found <= source.lines,
            f"a reference needs a line for each of the input's: {source.path} has {needed:,} "
            f"and {path} has {found:,}",
        )
        references.append(lines[:needed])
    return references


def _count_lines_to_last_text(lines: Sequence[str]) -> int:
    """Counts the lines up to and including the last one that is not blank."""
    return max((number for number, line in enumerate(lines, 1) if line.strip()), default=0)


def _write_translation(
    source: Survey, translator: Translator, output: str, cache_prefix: str, returned_lines: int
) -> list[str]:
    """Writes the translation of every line to `output`, and warns of lines that were truncated.

    Args:
        source: The input file.
        translator: The model and its beam search.
        output: The file to write. It appears only when it is whole.
        cache_prefix: Begins the paths of the finished parts, which a rerun reuses.
        returned_lines: How many of the first translations to keep in memory and return.
    """
    returned: list[str] = []
    lines = 0
    truncated_lines = 0
    first_truncated = None
    with open_compressed(output) as file:
        for translations, is_truncated in _translate_in_parts(source, translator, cache_prefix):
            file.write("".join(f"{line}\n" for line in translations).encode())
            returned += translations[: returned_lines - len(returned)]
            if first_truncated is None and any(is_truncated):
                first_truncated = lines + is_truncated.index(True) + 1
            truncated_lines += sum(is_truncated)
            lines += len(translations)
        require(lines == source.lines, f"{source.path} changed while it was translated")
    if truncated_lines:
        log.warning(
            "%s line(s), first line %d, were cut to %d tokens; split them into sentences",
            f"{truncated_lines:,}",
            first_truncated,
            translator.model.config.max_positions,
        )
    return returned


def _translate_in_parts(
    source: Survey, translator: Translator, cache_prefix: str
) -> Iterator[tuple[list[str], list[bool]]]:
    """Yields the translations of each window of lines, and which of its lines were truncated.

    Each window is stored as JSON under a hash of its text, and is not translated again.
    """
    with progress_bar(source.lines, " lines") as progress:
        for window in windows(source.read()):
            lines_done = progress.n + len(window)
            path = f"{cache_prefix}-{key_of(window)}.json"
            if not is_whole_file(path):
                storage.write_json(path, translator.translate(window, progress.update))
            progress.update(lines_done - progress.n)
            translations, is_truncated = storage.read_json(path)
            yield translations, is_truncated
