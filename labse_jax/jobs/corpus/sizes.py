"""The paper's figure 2: how many sentences and pairs each language has."""

import collections
from collections.abc import Sequence
from typing import Any

from labse_jax.data.groups import Group, gather_groups
from labse_jax.evaluation import figures
from labse_jax.formats.reading import SKIP_HINT, Reading
from labse_jax.jobs.corpus.options import CountOptions
from labse_jax.jobs.shared_options import Table


def count_by_language(groups: Sequence[Group], reading: Reading) -> list[dict[str, Any]]:
    """As in the paper, a pair with English counts for its other language alone."""
    monolingual: collections.Counter[str] = collections.Counter()
    bilingual: collections.Counter[str] = collections.Counter()
    for group in groups:
        rows = sum(1 for _ in group.rows(reading))
        if len(group.languages) == 1:
            monolingual[group.languages[0]] += rows
        else:
            bilingual.update(dict.fromkeys(set(group.languages) - {"en"} or {"en"}, rows))
    order = sorted({*monolingual, *bilingual}, key=lambda x: (-monolingual[x], -bilingual[x], x))
    return [
        {"language": x, "monolingual": monolingual[x], "bilingual": bilingual[x]} for x in order
    ]


def count(options: CountOptions) -> Table:
    """Runs the `corpus stats` command."""
    if options.plot:
        figures.picture_format(options.plot)
    reading = Reading(options.skip_bad_rows, options.encoding, SKIP_HINT)
    rows = count_by_language(gather_groups(options.pairs, options.mono), reading)
    if options.plot:
        figures.draw_corpus_sizes(rows, options.plot)
    return Table(rows)
