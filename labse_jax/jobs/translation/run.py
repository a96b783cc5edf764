"""A text file to its translation, line for line, and that one's scores."""

import logging
from collections.abc import Sequence
from typing import Any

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


def read_references(paths: Sequence[str], source: Survey, output: str) -> list[list[str]]:
    """Blank lines at the end of a file do not make it the longer."""
    if not paths:
        return []
    needed = _filled_lines(list(source.read()))
    require(needed, f"{source.path} holds no text to score")
    references = []
    for path in paths:
        storage.require_writable([output], parse_source(path, 1).paths)
        lines = list(read_in_place(path, source.encodings))
        require(
            len(lines) >= needed and _filled_lines(lines) <= source.lines,
            f"a reference needs a line for each of the input's: {source.path} has {needed:,} "
            f"and {path} has {_filled_lines(lines):,}",
        )
        references.append(lines[:needed])
    return references


def _filled_lines(lines: Sequence[str]) -> int:
    return max((number for number, line in enumerate(lines, 1) if line.strip()), default=0)


def translate_file(
    source: Survey,
    translator: Translator,
    output: str,
    references: Sequence[Sequence[str]],
    parts: str,
) -> list[dict[str, Any]]:
    """Returns the scores, if there are references. Finished parts' names begin with `parts`."""
    kept: list[str] = []
    done, cut_lines, first_cut = 0, 0, 0
    with open_compressed(output) as file, progress_bar(source.lines, " lines") as bar:
        for window in windows(source.read()):
            part = f"{parts}-{key_of(window)}.json"
            if not is_whole_file(part):
                storage.write_json(part, translator.translate(window, bar.update))
            translations, cut = storage.read_json(part)
            bar.update(done + len(window) - bar.n)
            file.write("".join(f"{line}\n" for line in translations).encode())
            kept += translations if references else []
            if any(cut):
                first_cut = first_cut or done + cut.index(True) + 1
            done, cut_lines = done + len(window), cut_lines + sum(cut)
        require(done == source.lines, f"{source.path} changed while it was translated")
    if cut_lines:
        log.warning(
            "%s line(s), first line %d, were cut to %d tokens; split them into sentences",
            *(f"{cut_lines:,}", first_cut, translator.model.config.max_positions),
        )
    if not references:
        return []
    scored = kept[: len(references[0])]
    return translation_scores(scored, references, translator.model.languages[1])


def translate(options: TranslateOptions) -> Table:
    require(
        holds_lines(options.output),
        f"{options.output}: a translation is written as lines of text",
    )
    source = survey(options.input, options.output, options.encoding)
    references = read_references(options.references, source, options.output)
    model = load_translation_model(options.model)
    translator = Translator(model, options.precision, options.beams, options.length_penalty)
    key = key_of(model.fingerprint(), options.precision, options.beams, options.length_penalty)
    with scratch_beside(options.output) as folder:
        scores = translate_file(source, translator, options.output, references, f"{folder}/{key}")
    log.info("Wrote %s line(s) to %s", f"{source.lines:,}", options.output)
    return Table(scores)
