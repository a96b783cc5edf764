"""Every command as a function, with its flags as keywords: files in, files out.

Example:
    result = labse_jax.jobs.score("en-de=crawl.tsv", output="scores.tsv", threshold=0.7)
    print(result)
"""

from labse_jax.jobs.alignment.options import AlignOptions
from labse_jax.jobs.commands import COMMANDS, command
from labse_jax.jobs.comparison.options import CompareOptions
from labse_jax.jobs.corpus.options import ClassifierOptions, CleanOptions, CountOptions
from labse_jax.jobs.embedding.options import EmbedOptions
from labse_jax.jobs.evaluation.options import EvaluateOptions
from labse_jax.jobs.filtering.options import FilterOptions
from labse_jax.jobs.harvesting.options import HarvestOptions
from labse_jax.jobs.mining.options import MineOptions
from labse_jax.jobs.planning.options import PlanOptions
from labse_jax.jobs.scoring.options import ScoreOptions
from labse_jax.jobs.selection.options import SelectOptions
from labse_jax.jobs.splitting.options import SplitOptions
from labse_jax.jobs.training.options import TrainOptions
from labse_jax.jobs.translation.options import TranslateOptions
from labse_jax.jobs.vocabulary.options import (
    ExtendOptions,
    LearnOptions,
    MeasureOptions,
    TrimOptions,
)

embed = command(
    "embed", EmbedOptions, "embedding.run:embed", '"sentences.txt", output="vectors.npy"'
)
mine = command(
    "mine", MineOptions, "mining.run:mine", '"de=news.de", "en=news.en", output="mined.tsv"'
)
score = command(
    "score",
    ScoreOptions,
    "scoring.similarity:score_files",
    '"en-de=crawl.tsv", output="scores.tsv"',
)
filter = command(
    "filter", FilterOptions, "filtering.run:filter_files", '"en-de=crawl.tsv", output="clean.tsv"'
)
align = command(
    "align",
    AlignOptions,
    "alignment.run:align",
    '"de=buch.txt", "en=book.txt", output="memory.tmx"',
)
train = command(
    "train", TrainOptions, "training.run:train", 'gin_file="demo.gin", workdir="runs/demo"'
)
plan = command(
    "plan", PlanOptions, "planning.run:plan", 'gin_file="paper_ranking.gin", tpu="v5litepod-32"'
)
compare = command(
    "compare", CompareOptions, "comparison.run:compare", '["runs/demo", "runs/small"]'
)
eval = evaluate = command(
    "eval", EvaluateOptions, "evaluation.run:evaluate", '"pairs", data="en-de=test.tsv"'
)
translate = command(
    "translate",
    TranslateOptions,
    "translation.run:translate",
    '"test.en", model="runs/en-de/model", output="out.de"',
)
corpus_clean = command(
    "corpus clean", CleanOptions, "corpus.clean:clean_as_asked", '"crawl", output="web-corpus"'
)
corpus_classifier = command(
    "corpus classifier",
    ClassifierOptions,
    "corpus.classifier:learn_as_asked",
    '"crawl", output="quality.safetensors"',
)
corpus_select = command(
    "corpus select",
    SelectOptions,
    "selection.run:select",
    '"en-de=more.tsv", trusted="en-de=trusted.tsv", output="top.tsv"',
)
corpus_harvest = command(
    "corpus harvest",
    HarvestOptions,
    "harvesting.run:harvest",
    '"site", languages="en,de", output="harvested"',
)
corpus_split = command(
    "corpus split",
    SplitOptions,
    "splitting.run:split_files",
    '"en-de=eng-deu.tsv.gz", dev=100, test=100, output="parts"',
)
corpus_stats = command(
    "corpus stats", CountOptions, "corpus.sizes:count", 'pairs="en-de=pairs.tsv"'
)
vocab_learn = command(
    "vocab learn",
    LearnOptions,
    "vocabulary.run:learn",
    'mono="de=train.de", output="tokenizer.json"',
)
vocab_stats = command("vocab stats", MeasureOptions, "vocabulary.run:measure", 'mono="de=text.de"')
vocab_trim = command(
    "vocab trim", TrimOptions, "vocabulary.run:trim_model", 'mono="de=text.de", output="labse-de"'
)
vocab_extend = command(
    "vocab extend",
    ExtendOptions,
    "vocabulary.run:extend_model",
    'mono="kab=text.txt", output="labse-with-kab"',
)

__all__ = ["evaluate", *(words.replace(" ", "_") for words in COMMANDS)]


def __dir__() -> list[str]:
    return __all__
