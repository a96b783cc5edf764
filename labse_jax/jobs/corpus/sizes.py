"""`corpus stats`: how many sentences and pairs each language has, as in the paper's figure 2."""

import collections
from collections.abc import Sequence
from typing import Any

from labse_jax.data.groups import Group, gather_groups
from labse_jax.evaluation import figures
from labse_jax.formats.reading import SKIP_HINT, Reading
from labse_jax.jobs.corpus.options import CountOptions
from labse_jax.jobs.shared_options import Table


def count(options: CountOptions) -> Table:
    """Runs `corpus stats`: counts each language's sentences and pairs, and may plot them."""
    if options.plot:
        # A wrong file extension is refused before the work.
        figures.picture_format(options.plot)
    reading = Reading(options.skip_bad_rows, options.encoding, SKIP_HINT)
    rows = _count_by_language(gather_groups(options.pairs, options.mono), reading)
    if options.plot:
        figures.draw_corpus_sizes(rows, options.plot)
    return Table(rows)


def _count_by_language(groups: Sequence[Group], reading: Reading) -> list[dict[str, Any]]:
    """Reads all the text to count each language's sentences and pairs, largest language first.

    As in the paper, a pair with English counts only for its other language.
    """
    monolingual: collections.Counter[str] = collections.Counter()
    bilingual: collections.Counter[str] = collections.Counter()
    for group in groups:
        rows = sum(1 for _ in group.rows(reading))
        if len(group.languages) == 1:
            monolingual[group.languages[0]] += rows
        else:
            not_english = set(group.languages) - {"en"}
            for language in not_english or {"en"}:
                bilingual[language] += rows
    languages = sorted(
        {*monolingual, *bilingual},
        key=lambda language: (-monolingual[language], -bilingual[language], language),
    )
    return [
        {"language": code, "monolingual": monolingual[code], "bilingual": bilingual[code]}
        for code in languages
    ]
