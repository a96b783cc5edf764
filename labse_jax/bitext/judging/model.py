"""The filter's classifier: from a pair's features to its probability of being valid, and a reason.

There are two sets of weights. `labse` sees token features too, and `any` serves other encoders.
`benchmarks/filter/fit.py` fits both, and writes `weights/filter.safetensors`.
"""

import functools
import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from typing import Any

import numpy as np
import safetensors.numpy
from scipy.special import logsumexp

from labse_jax.bitext import weights as package
from labse_jax.bitext.judging import networks
from labse_jax.bitext.weights import Features


@dataclass(frozen=True)
class PairModel:
    """One set of weights, with its settings.

    Attributes:
        names: The features that it takes, in order.
        weights: Those of the networks, and the `means` and `scales` that standardise the features.
            `is_gated` marks the features that come from the encoder's states.
            `fault_weights` are added to the faults' logits: people who clean a corpus mind a
            clumsy pair less than a wrong one.
        slope, offset: Platt scaling of the logit, fitted to ParaCrawl's ratings.
        thresholds: The default for clean text, and that for a crawl.
        rule_scores: The share of valid pairs among the rated ones that break each rule.
        encoder_digest: Identifies the layers that the token features are for.
    """

    names: list[str]
    weights: dict[str, np.ndarray]
    slope: float
    offset: float
    thresholds: Sequence[float]
    rule_scores: dict[str, float]
    encoder_digest: str = ""

    def standardise(self, table: Features) -> np.ndarray:
        """Stacks a table's features as `[rows, features]` z-scores, with outliers clipped.

        Those that come from the encoder's states shrink to 0 as the trust in it does.
        """
        values = np.stack([table[name] for name in self.names], axis=1)
        scores = np.clip((values - self.weights["means"]) / self.weights["scales"], -8, 8)
        gate = networks.encoder_gate(table["trust"])[:, None]
        return np.where(self.weights["is_gated"] > 0, gate * scores, scores)

    def predict(self, inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns each row's calibrated logit of being valid, and its likeliest fault's name."""
        logits = networks.class_logits(self.weights, inputs).astype(np.float64)
        faults = logits[:, 1:] + self.weights["fault_weights"]
        validity = logits[:, 0] - logsumexp(faults, axis=1)
        return self.slope * validity + self.offset, np.array(networks.CLASSES[1:])[
            faults.argmax(axis=1)
        ]


@functools.cache
def _shipped_bytes() -> bytes:
    """Reads the package's file of filter weights."""
    return resources.files(package).joinpath("filter.safetensors").read_bytes()


@functools.cache
def shipped_digest() -> str:
    """Hashes the shipped weights, so that features from other weights are not reused."""
    return hashlib.sha256(_shipped_bytes()).hexdigest()


@functools.cache
def shipped_model(name: str) -> PairModel:
    """Loads `labse` or `any`. The file's tensor `record` holds the settings, as JSON."""
    tensors = safetensors.numpy.load(_shipped_bytes())
    settings: dict[str, Any] = json.loads(tensors.pop("record").tobytes())[name]
    own = {key: x.astype(np.float32) for key, x in tensors.items() if key.startswith(f"{name}/")}
    return PairModel(weights={key.partition("/")[2]: x for key, x in own.items()}, **settings)
