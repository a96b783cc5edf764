"""Trains the meaning heads on the same pairs, and scores them on WMT20 quality estimation.

python benchmarks/quality_estimation.py MLQE_PE_FOLDER SCRATCH_FOLDER

The pairs are the training set's sources with their post-edits. No rating is read for them, and a
pair that shares a sentence with the development or test set is left out. A rerun resumes.
"""

import argparse
import html
import re
from pathlib import Path

import numpy as np
from timing import hardware, run_command

from labse_jax.display.tables import plain_table
from labse_jax.evaluation import qe, tatoeba
from labse_jax.formats.lines import read_lines
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.model_folders import meaning
from labse_jax.model_folders.hub import DEFAULT_MODEL
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.reader import load_model

# Each gin file, with its `Disentangling` overrides. An epoch is 32 steps here and thousands in the
# papers, so their learning rates would need hours.
HEADS = {
    "disentangle_dream": ("learning_rate = 1e-3", "max_epochs = 30"),
    "disentangle_meat": ("learning_rate = 3e-4", "max_epochs = 40"),
    "disentangle_paper": ("max_epochs = 300",),
    "disentangle": (),
}
TATOEBA = ("cmn", "deu", "est", "ron", "ara", "jpn", "kaz", "swh", "tam", "tha")

# By the name of a language pair or a language, pairs of sentences.
PairsByName = dict[str, list[tuple[str, str]]]


def detokenise(line: str) -> str:
    """Undoes the Moses tokenisation of the post-edits, and the word segmentation of Chinese."""
    line = " ".join(html.unescape(line).split())
    line = re.sub(r"(?<=[^\0-\u2fff]) | (?=[^\0-\u2fff])", "", line)
    line = re.sub(r'" (.*?) "', r'"\1"', line)
    return re.sub(r" (?=[.,;:!?%)\]]|'\w|n't)|(?<=[(\[$]) ", "", line).strip()


def read_training_pairs(data: Path, count: int) -> PairsByName:
    """Reads `count` sources with their post-edits for each language pair, none from dev or test."""
    held_out = set()
    for split in ("dev", "test"):
        for rated in qe.read(str(data), (), split):
            held_out.update(rated.sources, rated.translations)
    pairs_by_name = {}
    for rated in qe.read(str(data), (), "train"):
        post_edits = read_lines(str(data / f"post-editing/train/{rated.pair}-train/train.pe"))
        pairs = zip(rated.sources, map(detokenise, post_edits), strict=True)
        usable = [pair for pair in pairs if all(pair) and held_out.isdisjoint(pair)]
        pairs_by_name[rated.pair] = usable[:count]
    return pairs_by_name


class Scorer:
    """Scores embeddings on quality estimation, and on Tatoeba if that is given.

    Its texts are the rated ones, followed by Tatoeba's. They are encoded once for each frozen
    encoder, which all seeds and most heads share.
    """

    def __init__(self, sets: list[qe.RatedTranslations], tatoeba_sets: PairsByName) -> None:
        self._sets = sets
        self._tatoeba_sets = tatoeba_sets
        self._texts, self.rated_languages = qe.texts_and_languages(sets)
        self._texts += [text for pairs in tatoeba_sets.values() for pair in pairs for text in pair]
        self._embeddings: dict[tuple[object, ...], np.ndarray] = {}

    def embed(self, model: Model) -> np.ndarray:
        """Returns a model's embeddings of all the texts."""
        key = model.fingerprint(), model.config.head
        if key not in self._embeddings:
            self._embeddings[key], _ = TextEmbedder(model, "float32").embed(self._texts)
        return self._embeddings[key]

    def row(self, name: str, runs: list[np.ndarray]) -> dict[str, str]:
        """Formats the mean scores of some runs' embeddings, which may lack Tatoeba's texts."""
        rated_count = len(self.rated_languages)
        # [runs, sets]
        correlations = np.array([self._correlations(vectors[:rated_count]) for vectors in runs])
        accuracies = [
            self._tatoeba_accuracy(vectors[rated_count:])
            for vectors in runs
            if len(vectors) > rated_count
        ]
        by_set = zip(self._sets, correlations.mean(axis=0), strict=True)
        by_run = correlations.mean(axis=1)
        return {
            "vectors": name,
            **{rated.pair: f"{correlation:.3f}" for rated, correlation in by_set},
            "mean": f"{by_run.mean():.3f}",
            "over_seeds": f"{by_run.min():.3f} to {by_run.max():.3f}" if len(runs) > 1 else "",
            "Tatoeba": f"{np.mean(accuracies):.2f}" if accuracies else "",
        }

    def _correlations(self, vectors: np.ndarray) -> list[np.ndarray]:
        """Returns each set's Pearson correlation between its cosines and its ratings."""
        ratings = [rated.ratings for rated in self._sets]
        return list(map(qe.pearson, qe.pair_cosines(self._sets, vectors), ratings))

    def _tatoeba_accuracy(self, vectors: np.ndarray) -> float:
        """Returns the mean accuracy of retrieval into English."""
        rows = tatoeba.evaluate(self._tatoeba_sets, lambda _: vectors).tables["languages"]
        return float(np.mean([row["xx_to_en"] for row in rows]))


def language_means(model: Model, pairs: PairsByName) -> dict[str, np.ndarray]:
    """Computes each language's mean embedding over the training pairs."""
    texts_by_language: dict[str, list[str]] = {}
    for name, rows in pairs.items():
        for language, side in zip(name.split("-"), zip(*rows, strict=True), strict=True):
            texts_by_language.setdefault(language, []).extend(side)
    embedder = TextEmbedder(model, "float32")
    return {
        language: embedder.embed(texts)[0].mean(axis=0)
        for language, texts in texts_by_language.items()
    }


def baseline_rows(model: Model, pairs: PairsByName, scorer: Scorer) -> list[dict[str, str]]:
    """Scores the embeddings that need no head: the final, the pooled, and the pooled centred."""
    pooling_only = meaning.frozen_encoder(model, 0)
    pooled = scorer.embed(pooling_only)
    means = language_means(pooling_only, pairs)
    offsets = np.array([means[language] for language in scorer.rated_languages])
    return [
        scorer.row("the encoder's embedding", [scorer.embed(model)]),
        scorer.row("its pooled vector", [pooled]),
        scorer.row("minus its language's mean", [pooled[: len(offsets)] - offsets]),
    ]


def write_pair_files(pairs: PairsByName, scratch: Path) -> list[str]:
    """Writes a TSV file for each language pair, and returns the flags that name them."""
    scratch.mkdir(parents=True, exist_ok=True)
    flags = []
    for name, rows in pairs.items():
        path = scratch / f"{name}.tsv"
        path.write_text("".join(f"{source}\t{target}\n" for source, target in rows), "utf-8")
        flags.append(f"--pairs={name}={path}")
    return flags


def train_head(head: str, seed: int, shared_flags: list[str], scratch: Path) -> Model:
    """Trains the head of one gin file with one seed, or resumes it, and loads the result."""
    workdir = scratch / f"{head}-{seed}"
    bindings = [
        "Run.precision = 'float32'",
        f"Disentangling.cache = {str(scratch / 'cache')!r}",
        f"Run.seed = {seed}",
        *(f"Disentangling.{binding}" for binding in HEADS.get(head, ())),
    ]
    flags = [f"--gin_file={head}.gin", f"--workdir={workdir}", *shared_flags]
    flags += [f"--gin_bindings={binding}" for binding in bindings]
    run_command("train", *flags, quiet=True)
    return load_model(str(workdir))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL)
    parser.add_argument("--pairs", type=int, default=3000, help="for each language pair")
    parser.add_argument("--heads", default=",".join(HEADS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--split", default="test", choices=("dev", "test"))
    parser.add_argument(
        "--tatoeba", metavar="FOLDER", help="also score retrieval, in ten languages"
    )
    args = parser.parse_args()
    pairs = read_training_pairs(args.data, args.pairs)
    flags = [*write_pair_files(pairs, args.scratch), f"--init={args.model}"]
    tatoeba_sets = tatoeba.read(args.tatoeba, TATOEBA) if args.tatoeba else {}
    scorer = Scorer(qe.read(str(args.data), (), args.split), tatoeba_sets)
    table = baseline_rows(load_model(args.model), pairs, scorer)
    for head in args.heads.split(","):
        runs = []
        for seed in range(args.seeds):
            model = train_head(head, seed, flags, args.scratch)
            head_inputs = scorer.embed(meaning.without_head(model))
            runs.append(meaning.split(model, head_inputs).meaning)
        table.append(scorer.row(head, runs))
    print(f"{hardware()}\n{plain_table(table)}")


if __name__ == "__main__":
    main()
