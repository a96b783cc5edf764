"""What `mine`'s early exit saves and changes, beside `--full_depth`.

python benchmarks/mining_early_exit.py DATA [--texts bucc-de news-fr]

Both ways run once, as a function with a loaded model, and with the estimated threshold. Of these
texts, only `bucc-zh` served to choose the constants.
"""

import argparse
import functools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from timing import hardware, in_turn

import labse_jax
from labse_jax.display.tables import plain_table
from labse_jax.evaluation import bucc as bucc_tasks
from labse_jax.formats.lines import read_lines
from labse_jax.hardware.processors import resolve_precision

_SIDE_LINES = 2000


class Task(NamedTuple):
    """Two sides, and the texts of the true pairs."""

    sources: list[str]
    targets: list[str]
    gold: set[tuple[str, str]]


def bucc(language: str, data: Path) -> Task:
    task = next(x for x in bucc_tasks.read(str(data / "bucc2018")) if x.pair == f"{language}-en")
    sources, targets = list(task.sources), list(task.targets)
    return Task(sources, targets, {(sources[a], targets[b]) for a, b in task.gold})


def planted(names: list[str], share: float, data: Path, lines: int = _SIDE_LINES) -> Task:
    """Draws both sides from a table of pairs or two parallel files, with a share translated."""
    columns = zip(*(read_lines(str(data / name)) for name in names), strict=True)
    pairs = [tuple(map(str.strip, "\t".join(row).split("\t")[:2])) for row in columns]
    drawn = [pairs[at] for at in np.random.default_rng(0).permutation(len(pairs))]
    untranslated = round((1 - share) * lines)
    sources = [source for source, _ in drawn[:lines]]
    targets = [target for _, target in drawn[untranslated : untranslated + lines]]
    own_sources, own_targets = set(sources), set(targets)
    return Task(
        sources, targets, {(a, b) for a, b in pairs if a in own_sources and b in own_targets}
    )


_NEWS = ["wmt-news-train/eng-fra.tsv.gz"]
_UN, _SEED = "un/testsets/devset/UNv1.0.devset.{}", "oldi-seed/{}_Latn.txt.gz"
TEXTS: dict[str, Callable[[Path], Task]] = {
    "bucc-zh": functools.partial(bucc, "zh"),
    "bucc-de": functools.partial(bucc, "de"),
    "news-fr": functools.partial(planted, _NEWS, 1),
    "half-news-fr": functools.partial(planted, _NEWS, 0.5),
    "sparse-news-fr": functools.partial(planted, _NEWS, 0.05, lines=6000),
    "un-ru": functools.partial(planted, [_UN.format("en"), _UN.format("ru")], 1),
    "half-un-ar": functools.partial(planted, [_UN.format("en"), _UN.format("ar")], 0.5),
    "wikipedia-fur": functools.partial(planted, [_SEED.format("eng"), _SEED.format("fur")], 1),
    "wikipedia-bam": functools.partial(planted, [_SEED.format("eng"), _SEED.format("bam")], 1),
}


def compare(task: Task, model: labse_jax.SentenceEncoder) -> dict[str, object]:
    """Mines both ways. The scores' error is the mean over the pairs that both return."""
    scores: dict[bool, dict[tuple[str, str], float]] = {}

    def mine(full_depth: bool) -> None:
        matches = labse_jax.mine(task.sources, task.targets, model, full_depth=full_depth)
        scores[full_depth] = {
            (task.sources[x.source], task.targets[x.target]): x.score for x in matches
        }

    def f_score(full_depth: bool) -> str:
        found = scores[full_depth].keys()
        return f"{200 * len(found & task.gold) / (len(found) + len(task.gold)):.2f}"

    seconds = in_turn({full: functools.partial(mine, full) for full in (False, True)}, 1)
    errors = [
        scores[False][pair] - scores[True][pair] for pair in scores[False].keys() & scores[True]
    ]
    return {
        "f": f_score(False),
        "f_at_full_depth": f_score(True),
        "speed_over_full_depth": f"{seconds[True][0] / seconds[False][0]:.2f}",
        "score_error": f"{np.abs(errors).mean():.3f}",
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--texts", nargs="+", choices=TEXTS, default=list(TEXTS))
    args = parser.parse_args()
    model = labse_jax.SentenceEncoder(precision=resolve_precision("auto", True))
    # This compiles most shapes.
    compare(planted(_NEWS, 1, args.data, 500), model)
    rows = []
    for name in args.texts:
        rows.append({"text": name, **compare(TEXTS[name](args.data), model)})
        print(rows[-1], file=sys.stderr, flush=True)
    print(f"{hardware()}\n{plain_table(rows)}")


if __name__ == "__main__":
    main()
