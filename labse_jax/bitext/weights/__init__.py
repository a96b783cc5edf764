"""The small learnt models that come with the package. The scripts in `benchmarks/` fit them."""

import functools
import json
from collections.abc import Mapping
from importlib import resources

import numpy as np

Features = dict[str, np.ndarray]
Weights = Mapping[str, float]


@functools.cache
def shipped(name: str) -> dict[str, Weights]:
    """Loads the linear models of one JSON file, each as its weights by feature name."""
    parts = json.loads(resources.files(__name__).joinpath(f"{name}.json").read_bytes())
    return {part: weights for part, weights in parts.items() if part != "credit"}


def weighed(features: Features, weights: Weights) -> np.ndarray:
    """Computes a linear model's logits: each row's weighted sum of its features."""
    return np.asarray(sum(weights[name] * values for name, values in features.items()), np.float64)
