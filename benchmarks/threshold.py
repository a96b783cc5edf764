"""`mine --threshold auto` beside the best threshold and the fixed one.

python benchmarks/threshold.py DATA CACHE_FOLDER
"""

import argparse
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from labse_jax import SentenceEncoder
from labse_jax.bitext.defaults import MARGIN, NEIGHBOURS, THRESHOLDS
from labse_jax.bitext.margins import with_decoys
from labse_jax.bitext.search import nearest_both_ways
from labse_jax.display.tables import plain_table
from labse_jax.formats.lines import read_lines
from labse_jax.formats.source_rows import read_in_place
from labse_jax.jobs.mining.options import MineSettings
from labse_jax.jobs.mining.thresholds import threshold_without_ratings
from labse_jax.model_folders.hub import DEFAULT_MODEL

NTREX = "ntrex/NTREX-128/newstest2019-{}.txt".format
PARALLEL = {
    "German news": (NTREX("src.eng"), NTREX("ref.deu")),
    "Bashkir news": (NTREX("src.eng"), NTREX("ref.bak")),
    "Kabyle": ("flores-half/eng_Latn.txt.gz", "flores-half/kab_Latn.txt.gz"),
}


class Side(NamedTuple):
    texts: np.ndarray
    vectors: np.ndarray

    @classmethod
    def of(cls, path: Path, encode: Callable[[list[str]], np.ndarray]) -> "Side":
        texts = list(read_in_place(str(path)))
        return cls(np.array(texts, object), encode(texts))

    def take(self, rows: np.ndarray) -> "Side":
        return Side(self.texts[rows], self.vectors[rows])


def embedded(path: Path, cache: Path, precision: str) -> Side:
    def encode(texts: list[str]) -> np.ndarray:
        if not (kept := cache / f"{path.name}.npy").exists():
            np.save(kept, SentenceEncoder.load(DEFAULT_MODEL, precision).encode(texts))
        return np.load(kept)

    return Side.of(path, encode)


def bucc(data: Path, code: str) -> tuple[list[Path], list[np.ndarray], set[tuple[int, int]]]:
    """The two files, the first row of each distinct text, and the true pairs of those."""
    paths = [data / f"bucc2018/{code}-en/{code}-en.sample.{x}" for x in (code, "en", "gold")]
    numbers, firsts = {}, []
    for path in paths[:2]:
        seen: dict[str, tuple[int, int]] = {}
        for row, (name, text) in enumerate(x.split("\t", 1) for x in read_lines(str(path))):
            numbers[name] = seen.setdefault(text.strip(), (len(seen), row))[0]
        firsts.append(np.array([row for _, row in seen.values()]))
    gold = {tuple(map(numbers.get, line.split())) for line in read_lines(str(paths[2]))}
    return paths[:2], firsts, gold


def outcome(sources: Side, targets: Side, gold: set) -> dict[str, object]:
    nearest = nearest_both_ways(sources.vectors, targets.vectors, NEIGHBOURS + 1)
    pairs, decoys = with_decoys(*nearest, MARGIN, "max")
    right = np.cumsum([0, *(pair in gold for pair in zip(*pairs[:2], strict=True))])
    f = 200 * right / (np.arange(len(right)) + len(gold)).clip(1)
    cut = threshold_without_ratings(
        pairs, decoys, MineSettings(), [sources.texts.take, targets.texts.take]
    )
    auto, fixed = ((pairs.score >= x - 1e-6).sum() for x in (cut.threshold, THRESHOLDS[MARGIN]))
    return {
        **{
            name: f"{x:.1f}"
            for name, x in (("best", f.max()), ("auto", f[auto]), ("fixed", f[fixed]))
        },
        "written": int(auto),
        "written_if_fixed": int(fixed),
        "precision": f"{right[auto] / max(auto, 1):.0%}",
        "estimated": cut.facts.get("Estimated precision", ""),
    }


def rows(data: Path, cache: Path, precision: str, languages: str) -> Iterator[dict[str, object]]:
    for name, paths in PARALLEL.items():
        left, right = (embedded(data / path, cache, precision) for path in paths)
        for share in (0, 0.05, 0.8):
            order = np.random.default_rng(7).permutation(len(left.texts))
            size = int(len(order) / (2 - share))
            shared = int(share * size)
            targets = right.take(np.append(order[:shared], order[size : 2 * size - shared]))
            gold = {(at, at) for at in range(shared)}
            yield {
                "text": f"{name}, {share:.0%}",
                **outcome(left.take(order[:size]), targets, gold),
            }
    for code in filter(None, languages.split(",")):
        paths, firsts, gold = bucc(data, code)
        sides = (
            embedded(path, cache, precision).take(own)
            for path, own in zip(paths, firsts, strict=True)
        )
        yield {"text": f"BUCC {code}-en", **outcome(*sides, gold)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("cache", type=Path)
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--languages", default="de,zh", help="of BUCC")
    print(plain_table(list(rows(**vars(parser.parse_args())))))
