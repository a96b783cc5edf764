"""What `--exclude` finds of leaks that are planted in a corpus, and what else it removes.

python benchmarks/exclusion.py DATA SCRATCH [--rows 100000]

The test set is the English of NTREX's first half. The corpus is WMT's earlier news, LibreOffice's
strings and manythings.org's sentences, in German and French with English.
"""

import argparse
import random
import time
from collections import Counter
from pathlib import Path

import labse_jax
from labse_jax.formats.lines import read_lines

_TEST_LINES = 1000
_TRANSLATIONS = ("deu fra", "spa ron", "rus jpn", "zho-CN arb", "hin swa")


def edited(text: str, words: list[str], generator: random.Random) -> str:
    """Makes one to three small edits: a word replaced, dropped or added, or a letter dropped."""
    own = text.split()
    for _ in range(generator.randint(1, min(3, len(own) // 6 + 1))):
        at, other = generator.randrange(len(own)), generator.choice(words)
        own[at] = generator.choice([other, "", f"{own[at]} {other}", own[at][:-1]])
    return " ".join(" ".join(own).split()) or text


def planted(data: Path, generator: random.Random) -> tuple[list[str], dict[tuple[str, ...], str]]:
    """Returns the test sentences, and a row that leaks each of them with the kind of leak."""

    def lines(code: str) -> list[str]:
        (path,) = data.glob(f"ntrex/*/newstest2019-???.{code}.txt*")
        return [line.strip() for line in read_lines(str(path))][:_TEST_LINES]

    english, german, leaks = lines("eng"), lines("deu"), {}
    others = [[lines(code) for code in codes.split()] for codes in _TRANSLATIONS]
    words = " ".join(english).split()
    for at, text in enumerate(english):
        if at % 3 == 0:
            leaks[generator.choice([text, text.lower()]), german[at]] = "copies"
        elif at % 3 == 1:
            leaks[edited(text, words, generator), edited(german[at], words, generator)] = "edits"
        else:
            leaks[tuple(side[at] for side in generator.choice(others))] = "translations"
    return english, leaks


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--rows", type=int, default=100_000)
    args = parser.parse_args()
    generator, pool = random.Random(0), []
    for folder in ("wmt-news-train", "libreoffice-train", "manythings-train"):
        paths = sorted((args.data / folder).glob("eng-[df][er][ua].*"))
        rows = [tuple(line.split("\t")[:2]) for path in paths for line in read_lines(str(path))]
        pool += generator.sample(rows, min(len(rows), args.rows // 4))
    pool += generator.sample(rows, args.rows - len(pool))
    tests, leaks = planted(args.data, generator)

    args.scratch.mkdir(exist_ok=True)
    corpus, test_set = args.scratch / "corpus.tsv", args.scratch / "test.txt"
    rows = [(*row, leaks.get(row, "others")) for row in (*pool, *leaks)]
    table = [("source", "target", "kind"), *rows]
    corpus.write_text("".join("\t".join(row) + "\n" for row in table), "utf-8")
    test_set.write_text("\n".join(tests), "utf-8")
    start = time.perf_counter()
    labse_jax.jobs.corpus_split(corpus, exclude=test_set, output=args.scratch / "out")
    print(f"{len(rows):,} rows in {time.perf_counter() - start:.0f} s")
    excluded = [line.split("\t") for line in read_lines(f"{args.scratch}/out/excluded.tsv")][1:]
    removed = Counter(row[3] for row in excluded if "test.txt" in row[2])
    for kind, count in Counter(row[2] for row in rows).items():
        print(f"{kind}: {removed[kind]:,} of {count:,} removed, {removed[kind] / count:.2%}")


if __name__ == "__main__":
    main()
