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
from labse_jax.jobs.mining.options import MineOptions
from labse_jax.jobs.planning.options import PlanOptions
from labse_jax.jobs.scoring.options import ScoreOptions
from labse_jax.jobs.selection.options import SelectOptions
from labse_jax.jobs.training.options import TrainOptions
from labse_jax.jobs.translation.options import TranslateOptions
from labse_jax.jobs.vocabulary.options import (
    ExtendOptions,
    LearnOptions,
    MeasureOptions,
    TrimOptions,
)

embed = command("embed", EmbedOptions, "embedding.run:embed")
mine = command("mine", MineOptions, "mining.run:mine")
score = command("score", ScoreOptions, "scoring.similarity:score_files")
filter = command("filter", FilterOptions, "filtering.run:filter_files")
align = command("align", AlignOptions, "alignment.run:align")
train = command("train", TrainOptions, "training.run:train")
plan = command("plan", PlanOptions, "planning.run:plan")
compare = command("compare", CompareOptions, "comparison.run:compare")
eval = evaluate = command("eval", EvaluateOptions, "evaluation.run:evaluate")
translate = command("translate", TranslateOptions, "translation.run:translate")
corpus_clean = command("corpus clean", CleanOptions, "corpus.clean:clean_as_asked")
corpus_classifier = command(
    "corpus classifier", ClassifierOptions, "corpus.classifier:learn_as_asked"
)
corpus_select = command("corpus select", SelectOptions, "selection.run:select")
corpus_stats = command("corpus stats", CountOptions, "corpus.sizes:count")
vocab_learn = command("vocab learn", LearnOptions, "vocabulary.run:learn")
vocab_stats = command("vocab stats", MeasureOptions, "vocabulary.run:measure")
vocab_trim = command("vocab trim", TrimOptions, "vocabulary.run:trim_model")
vocab_extend = command("vocab extend", ExtendOptions, "vocabulary.run:extend_model")

__all__ = ["evaluate", *(words.replace(" ", "_") for words in COMMANDS)]


def __dir__() -> list[str]:
    return __all__
