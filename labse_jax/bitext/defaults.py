"""Defaults that the command line shows without loading JAX."""

from typing import Final, Literal, get_args

# For runs that are too small to estimate a threshold, and for margins other than MARGIN.
# The first is the paper's. The others gave LaBSE the best F on the UN devset, with two sentences in
# five paired; there the distance also did better than the ratio, in every language.
THRESHOLDS = {"absolute": 0.6, "distance": 0.11, "ratio": 1.18}
MARGIN: Final = "distance"
# The k of a margin's nearest neighbours, as in Artetxe and Schwenk (2019).
NEIGHBOURS = 4
# The inverted lists that an approximate search visits. `benchmarks/search.py` measures the recall.
PROBES = 48
# The most sentences on one side of an aligned group. MAC's literary translations have six.
LONGEST_GROUP = 6
# What `filter` rejects without a model.
Rule = Literal[
    "empty",
    "duplicate",
    "too_long",
    "mojibake",
    "copy",
    "markup",
    "placeholders",
    "addresses",
    "swapped",
    "wrong_language",
    "numbers",
]
RULES = get_args(Rule)
