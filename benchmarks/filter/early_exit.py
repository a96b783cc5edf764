"""What `filter`'s early exit saves and changes, beside `--full_depth`.

python -m benchmarks.filter.early_exit DATA [--rows 2000] [--languages cs hu pt]

ParaCrawl's rated rows have been through a filter, and few are unrelated. So they are also judged
with half of their targets exchanged, as in a raw crawl. The limits of the early exit were chosen
without the default languages. DEMETR's pairs are judged as one corpus for each language.
"""

import argparse
import functools
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

import labse_jax
from benchmarks.filter.pairs import CRITICAL, Pair, demetr, paracrawl
from benchmarks.timing import hardware, in_turn, with_spread
from labse_jax.display.tables import plain_table
from labse_jax.hardware.processors import resolve_precision


def half_exchanged(pairs: Sequence[Pair]) -> list[Pair]:
    """Gives every other pair the target of another such pair, which is next to it in length."""
    chosen = sorted(range(0, len(pairs), 2), key=lambda at: len(pairs[at].texts[1]))
    mixed = list(pairs)
    for at, other in zip(chosen, np.roll(chosen, 1), strict=True):
        mixed[at] = pairs[at]._replace(texts=(pairs[at].texts[0], pairs[other].texts[1]), label="A")
    return mixed


def compare(
    pairs: Sequence[Pair], model: labse_jax.SentenceEncoder, rounds: int
) -> dict[str, object]:
    """Judges one corpus both ways. The AUC is that of valid pairs against all others."""
    verdicts = {}

    def judge(full_depth: bool) -> None:
        texts = [pair.texts for pair in pairs]
        verdicts[full_depth] = labse_jax.judge(
            texts, pairs[0].languages, model, full_depth=full_depth
        )

    seconds = in_turn({full: functools.partial(judge, full) for full in (False, True)}, rounds)
    is_valid = [pair.label == "valid" for pair in pairs]
    aucs = {full: roc_auc_score(is_valid, [x.score for x in verdicts[full]]) for full in verdicts}
    return {
        "speed_over_full_depth": with_spread(seconds[True] / seconds[False]),
        "verdicts_changed": sum(a.keep != b.keep for a, b in zip(*verdicts.values(), strict=True)),
        "auc": f"{aucs[False]:.4f}",
        "auc_at_full_depth": f"{aucs[True]:.4f}",
    }


def demetr_rows(data: Path, model: labse_jax.SentenceEncoder) -> Iterator[dict[str, object]]:
    """Yields, for each way, the shares of DEMETR's critical errors and sound pairs rejected."""
    pairs = sorted(demetr(data), key=lambda pair: pair.languages)
    is_critical = np.array([pair.kind in CRITICAL for pair in pairs])
    is_sound = np.array([pair.kind == "sound" for pair in pairs])
    for full_depth in (False, True):
        verdicts = []
        for languages, corpus in itertools.groupby(pairs, lambda pair: pair.languages):
            texts = [pair.texts for pair in corpus]
            verdicts += labse_jax.judge(texts, languages, model, full_depth=full_depth)
        is_rejected = np.array([not verdict.keep for verdict in verdicts])
        yield {
            "full_depth": str(full_depth),
            "critical_rejected": f"{is_rejected[is_critical].mean():.2%}",
            "sound_rejected": f"{is_rejected[is_sound].mean():.2%}",
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=2000, help="of each language")
    parser.add_argument("--languages", nargs="+", default=["cs", "hu", "pt"])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    model = labse_jax.SentenceEncoder(precision=resolve_precision("auto", True))
    rated, table = list(paracrawl(args.data)), []
    for language in args.languages:
        pairs = [pair for pair in rated if pair.languages[1] == language][: args.rows]
        for name, rows in (("as rated", pairs), ("half exchanged", half_exchanged(pairs))):
            table.append({"language": language, "rows": name, **compare(rows, model, args.rounds)})
    print(f"{hardware()}\n{plain_table(table)}\n{plain_table(list(demetr_rows(args.data, model)))}")


if __name__ == "__main__":
    main()
