"""The shipped filter with default settings, on clean text that it was not fitted to.

python -m benchmarks.filter.held_out DATA [--precision int8] [--rows 200]
"""

import argparse
import functools
import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import numpy as np

import labse_jax
from benchmarks.filter.pairs import NTREX_SPLIT, clean_and_spoiled, code_of, ntrex_lines, read_pairs
from benchmarks.filter.spoiling import Texts
from labse_jax.bitext.judging.pair import JudgedPair
from labse_jax.bitext.judging.rules import first_broken_rule
from labse_jax.bitext.selection import is_copy
from labse_jax.formats.lines import read_lines

# The named language, and the relative that a third of its file is in.
RELATIVES = ("ces slk", "dan nob", "bul mkd", "spa glg", "nld afr", "rus ukr", "hin mar")
# A name, the language beside English, and the distinct pairs that are no copies.
Corpus = tuple[str, str, list[Texts]]
Judge = Callable[[Sequence[Texts], tuple[str, str]], list]


def _translated(english: Sequence[str], other: Sequence[str]) -> list[Texts]:
    pairs = dict.fromkeys(zip(english, other, strict=False))
    return [pair for pair in pairs if all(pair) and not is_copy(*pair)]


def ntrex(data: Path) -> Iterator[Corpus]:
    lines = ntrex_lines(data)
    for name, own in lines.items():
        if not name.startswith("eng"):
            yield name, code_of(name), _translated(lines["eng"][:NTREX_SPLIT], own)


def tatoeba(data: Path) -> Iterator[Corpus]:
    for path in sorted(data.glob("tatoeba/v1/tatoeba.*-eng.eng")):
        name = path.name.split(".")[1].removesuffix("-eng")
        sides = ([*read_lines(str(x))] for x in (path, path.with_suffix(f".{name}")))
        yield name, code_of(name), _translated(*sides)


def libreoffice(data: Path) -> Iterator[Corpus]:
    fitted = {x.texts[0] for x in clean_and_spoiled(data) if x.source == "interface"}
    for path in sorted(data.glob("libreoffice-train/eng-*")):
        name, pairs = path.name[4:].partition(".")[0], read_pairs(str(path))
        unseen = [pair for pair in pairs if pair[0] not in fitted]
        yield name, code_of(name), _translated(*zip(*unseen, strict=True))


def measure_clean(title: str, corpora: Iterator[Corpus], judge: Judge, rows: int) -> None:
    """Judges a sample of each corpus, and applies the rules to up to 2,000 of its rows."""
    kept, passing, reasons = {}, {}, Counter()
    for name, language, pairs in corpora:
        random.Random(0).shuffle(pairs)
        verdicts = [x for x in judge(pairs[:rows], ("en", language)) if x.reason != "duplicate"]
        kept[name] = np.mean([verdict.keep for verdict in verdicts])
        reasons.update(verdict.reason for verdict in verdicts if verdict.reason)
        judged = (JudgedPair(pair, ("en", language)) for pair in pairs[:2000])
        passing[name] = np.mean([not first_broken_rule(pair)[0] for pair in judged])
    for label, shares in (("kept", kept), ("passing the rules", passing)):
        low = ", ".join(f"{name} {x:.1%}" for name, x in sorted(shares.items()) if x < 0.95)
        mean, least = np.mean([*shares.values()]), min(shares.values())
        print(f"{title}, {len(shares)} languages, {label}: mean {mean:.1%}, least {least:.1%}")
        print(f"  under 95%: {low or 'none'}")
    print(f"  reasons: {dict(reasons.most_common())}", flush=True)


def measure_relatives(data: Path, judge: Judge) -> None:
    lines = ntrex_lines(data)
    for own, relative in map(str.split, RELATIVES):
        pairs = zip(lines["eng"], lines[own][:200] + lines[relative][200:300], strict=False)
        kept = np.array([verdict.keep for verdict in judge([*pairs], ("en", code_of(own)))])
        print(
            f"{relative} in {own}: {1 - kept[200:].mean():.0%} rejected, "
            f"{kept[:200].mean():.1%} of {own} kept"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--rows", type=int, default=200)
    args = parser.parse_args()
    judge = functools.partial(
        labse_jax.judge, model=labse_jax.SentenceEncoder(precision=args.precision)
    )
    measure_relatives(args.data, judge)
    for corpora in (libreoffice, tatoeba, ntrex):
        measure_clean(corpora.__name__, corpora(args.data), judge, args.rows)


if __name__ == "__main__":
    main()
