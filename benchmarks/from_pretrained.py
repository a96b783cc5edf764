"""Trains from_pretrained.gin on news and interface strings, none of it from Tatoeba's collection.

python benchmarks/from_pretrained.py DATA SCRATCH_FOLDER recipe [--test]
python benchmarks/from_pretrained.py DATA SCRATCH_FOLDER table4 [--rows xlm_r margin_0]

`recipe` scores the model on development text, on which settings may be chosen. With `--test` it
also scores Tatoeba and BUCC. `table4` is the paper's Table 4: it trains each row for the same steps
without NTREX, and scores Tatoeba's 36. A rerun resumes, and never scores a model twice.
"""

import argparse
import dataclasses
import functools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
from multi30k import write_lines
from threshold import Side, bucc, outcome
from timing import hardware, run_command

import labse_jax
from labse_jax import SentenceEncoder
from labse_jax.display.tables import plain_table
from labse_jax.evaluation.retrieval import retrieval_accuracy
from labse_jax.formats.lines import read_lines
from labse_jax.model_folders.reader import load_model
from labse_jax.model_folders.writer import save_model
from labse_jax.models.encoder import init_params

XLM_R = "FacebookAI/xlm-roberta-base"
MBERT = "google-bert/bert-base-multilingual-cased"
COLLECTIONS = ["ntrex", "wmt-news-train", "libreoffice-train"]
# A step's cost follows its tokens, so short pairs give more steps. Very short interface strings
# are mostly single words. Set by judgement.
_ENGLISH_CHARACTERS = range(20, 121)
# NTREX's lines from this one on are never trained on.
_FIRST_DEVELOPMENT_LINE = 1600
_NTREX_DEVELOPMENT = ("arb", "ben", "fin", "hin", "kat", "kor", "swa", "tam", "tha", "yor")
_FLORES_DEVELOPMENT = ("deu_Latn", "zho_Hans", "fur_Latn")
# Those of Tatoeba's 36 languages that the news and interface strings have, without NTREX.
_TRAINED_IN_TABLE_4 = {"cmn", "deu", "est", "fra", "jpn", "rus", "spa"}
_TEST_FOLDERS = {"tatoeba": "tatoeba", "bucc": "bucc2018"}
_TABLE_4_LENGTH = ("Ranking.steps = 150", "Ranking.batch_size = 32")
_TABLE_4_ROWS = ("xlm_r", "random_weights", "mbert", "margin_0")

Pair = tuple[str, str]


def read_ntrex(data: Path) -> tuple[list[str], dict[str, list[str]]]:
    """Reads NTREX's English lines, and their translations by language."""
    (english,) = (data / "ntrex").rglob("*-src.eng.txt*")
    paths = sorted((data / "ntrex").rglob("*-ref.*.txt*"))
    translations = {
        path.name.split(".")[1]: list(read_lines(str(path)))
        for path in paths
        if ".eng-" not in path.name
    }
    return list(read_lines(str(english))), translations


def short_lines(english: list[str], start: int, stop: int | None) -> list[int]:
    """Lists the indices in a range of lines whose English is of a length to be used."""
    return [i for i in range(len(english))[start:stop] if len(english[i]) in _ENGLISH_CHARACTERS]


def training_pairs(data: Path, collection: str) -> Iterator[Pair]:
    """Yields a collection's short pairs, of English and any other language."""
    if collection == "ntrex":
        english, translations = read_ntrex(data)
        indices = short_lines(english, 0, _FIRST_DEVELOPMENT_LINE)
        yield from ((english[i], lines[i]) for lines in translations.values() for i in indices)
        return
    for path in sorted((data / collection).glob("eng-*.tsv.gz")):
        for line in read_lines(str(path)):
            source, target = line.split("\t")
            if len(source) in _ENGLISH_CHARACTERS:
                yield source, target


def write_training_files(data: Path, scratch: Path, collections: list[str]) -> list[str]:
    """Writes each collection as one file, so that each is sampled about equally. Returns flags."""
    flags = []
    for collection in collections:
        path = scratch / f"{collection}.tsv"
        pairs = (pair for pair in training_pairs(data, collection) if pair[1].strip())
        write_lines(path, ("\t".join(" ".join(side.split()) for side in pair) for pair in pairs))
        flags.append(f"--pairs={path}")
    return flags


def once(path: Path, measure: Callable[[], Any]) -> Any:
    """Returns the result stored in `path`, after measuring and storing it if there is none."""
    if not path.exists():
        path.write_text(json.dumps(measure()), "utf-8")
    return json.loads(path.read_text("utf-8"))


def train(workdir: Path, flags: list[str], bindings: list[str]) -> dict[str, float]:
    """Runs or resumes the recipe, and returns this command's minutes and peak gigabytes."""
    seconds, gigabytes = run_command(
        *("train", "--gin_file=from_pretrained.gin", f"--workdir={workdir}", *flags),
        *(f"--gin_bindings={binding}" for binding in bindings),
    )
    return {"minutes": seconds / 60, "peak_GB": gigabytes}


def development_scores(data: Path, encoder: SentenceEncoder) -> dict[str, float]:
    """Measures retrieval into English on NTREX's held-out lines and on FLORES."""

    def accuracies(english: list[str], others: dict[str, list[str]]) -> dict[str, float]:
        pool = encoder.encode(english, normalize_embeddings=True)
        return {
            name: retrieval_accuracy(encoder.encode(lines, normalize_embeddings=True), pool)[0]
            for name, lines in others.items()
        }

    def flores(language: str) -> list[str]:
        return list(read_lines(str(data / "flores-half" / f"{language}.txt.gz")))

    english, translations = read_ntrex(data)
    indices = short_lines(english, _FIRST_DEVELOPMENT_LINE, None)
    held_out = {name: [translations[name][i] for i in indices] for name in _NTREX_DEVELOPMENT}
    scores = accuracies([english[i] for i in indices], held_out)
    scores[f"mean of NTREX, {len(indices)} lines"] = float(np.mean(list(scores.values())))
    return scores | accuracies(flores("eng_Latn"), {x: flores(x) for x in _FLORES_DEVELOPMENT})


def test_tables(
    args: argparse.Namespace, benchmark: str, model: str, *languages: str
) -> dict[str, Any]:
    """Scores a model on a test set."""
    folder = args.data / _TEST_FOLDERS[benchmark]
    return labse_jax.evaluate(
        benchmark, folder, model, languages=languages, precision=args.precision
    ).tables


def margin_mining(args: argparse.Namespace, model: str) -> dict[str, Any]:
    """Scores `mine`'s margin on BUCC de-en, at the estimated threshold and at the best one."""
    encode = SentenceEncoder(model, precision=args.precision).encode
    paths, firsts, gold = bucc(args.data, "de")
    sides = (Side.of(path, encode).take(own) for path, own in zip(paths, firsts, strict=True))
    return outcome(*sides, gold)


def run_recipe(args: argparse.Namespace) -> None:
    """Trains one model on all three collections, and prints its scores."""
    scratch, data = args.scratch, args.data
    flags = [f"--init={args.init}", *write_training_files(data, scratch, COLLECTIONS)]
    model = str(scratch / "recipe" / "model")
    cost = once(scratch / "cost.json", lambda: train(scratch / "recipe", flags, args.gin_bindings))
    before = once(
        scratch / "before.json", lambda: development_scores(data, SentenceEncoder(args.init))
    )
    after = once(scratch / "after.json", lambda: development_scores(data, SentenceEncoder(model)))
    rows = [{"development": x, "before": before[x], "after": after[x]} for x in after]
    print(f"{hardware()}\n{plain_table([cost])}\n{plain_table(rows)}", flush=True)
    if args.test:
        tatoeba = once(scratch / "tatoeba.json", lambda: test_tables(args, "tatoeba", model))
        print(plain_table(tatoeba["languages"]), plain_table(tatoeba["groups"]), sep="\n")
        cosine = once(scratch / "bucc.json", lambda: test_tables(args, "bucc", model, "de"))
        print(plain_table(cosine["forward"]), flush=True)
        print(plain_table([once(scratch / "margin.json", lambda: margin_mining(args, model))]))


def with_random_weights(model: str, folder: Path) -> str:
    """Saves a model's architecture and vocabulary with newly initialised weights."""
    if not folder.exists():
        original = load_model(model)
        params = init_params(original.config, jax.random.key(0), original.config.vocab_size)
        save_model(dataclasses.replace(original, params=jax.device_get(params)), str(folder))
    return str(folder)


def table_4_row(args: argparse.Namespace, name: str, pair_flags: list[str]) -> dict[str, Any]:
    """Trains one row, and scores the trained and the unseen among Tatoeba's 36 languages."""
    start = MBERT if name == "mbert" else args.init
    if name == "random_weights":
        start = with_random_weights(start, args.scratch / "random_start")
    bindings = [*_TABLE_4_LENGTH, *args.gin_bindings]
    if name == "margin_0":
        bindings.append("Ranking.margin = 0.0")
    cost = train(args.scratch / name, [f"--init={start}", *pair_flags], bindings)
    tables = test_tables(args, "tatoeba", str(args.scratch / name), "36")
    scores = {row["language"]: row["xx_to_en"] for row in tables["languages"]}
    return {
        "row": name,
        "all_36": np.mean(list(scores.values())),
        "trained": np.mean([scores[x] for x in scores if x in _TRAINED_IN_TABLE_4]),
        "unseen": np.mean([scores[x] for x in scores if x not in _TRAINED_IN_TABLE_4]),
        **cost,
    }


def run_table_4(args: argparse.Namespace) -> None:
    """Prints the table so far after each row."""
    flags = write_training_files(args.data, args.scratch, ["wmt-news-train", "libreoffice-train"])
    rows = []
    for name in args.rows:
        measure = functools.partial(table_4_row, args, name, flags)
        rows.append(once(args.scratch / f"{name}.json", measure))
        print(f"{hardware()}\n{plain_table(rows)}", flush=True)


def main() -> None:
    """Runs the job that the command line names."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("scratch", type=Path, help="a new folder for each --init or binding")
    parser.add_argument("job", choices=("recipe", "table4"))
    parser.add_argument("--test", action="store_true", help="also score Tatoeba and BUCC")
    parser.add_argument("--rows", nargs="+", choices=_TABLE_4_ROWS, default=_TABLE_4_ROWS)
    parser.add_argument("--precision", default="auto", help="that of scoring Tatoeba and BUCC")
    parser.add_argument("--init", default=XLM_R)
    parser.add_argument("--gin_bindings", action="append", default=[])
    args = parser.parse_args()
    (run_recipe if args.job == "recipe" else run_table_4)(args)


if __name__ == "__main__":
    main()
