"""Fits the filter's two classifiers, and writes their weights into the package.

python -m benchmarks.filter.fit DATA FOLDER [--encoder NAME ...]

FOLDER keeps the encoders' outputs, about 20 GB. Each --encoder is a further model, such as a
student, whose cosines the classifier for other encoders is trained on.
"""

import argparse
import dataclasses
import json
import zlib
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.numpy

from benchmarks.filter import pairs as data_sets
from benchmarks.filter import training
from benchmarks.filter.inputs import STEP, Inputs, corpora, prepare
from benchmarks.filter.pairs import Pair
from labse_jax.bitext import weights as package
from labse_jax.bitext.judging import networks
from labse_jax.bitext.judging.corpus_statistics import CorpusStatistics
from labse_jax.bitext.judging.features import layers_digest
from labse_jax.bitext.judging.model import PairModel
from labse_jax.bitext.judging.networks import CLASSES, Weights
from labse_jax.bitext.judging.refitting import logistic_regression
from labse_jax.bitext.judging.scorer import take_rows
from labse_jax.bitext.judging.text_rows import BROKEN
from labse_jax.bitext.weights import Features
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.model_folders.hub import DEFAULT_MODEL

CREDIT = (
    "Fitted with LaBSE by benchmarks/filter/fit.py, on the human evaluation of ParaCrawl release 3 "
    "(the ParaCrawl project and its raters; CC BY-SA 4.0), DEMETR (Karpinska et al.; MIT), and "
    "clean and spoiled pairs from NTREX, WMT news, TICO-19, OLDI Seed, Tatoeba and LibreOffice."
)
_DIVERGENCES = ("misaligned", "omission", "names", "numbers", "meaning")
# The classes that each of ParaCrawl's labels may stand for.
_ALLOWED = {
    "A": _DIVERGENCES,
    "E": (*_DIVERGENCES, "poor_text"),
    "L": ("wrong_language",),
    "T": ("tokenisation",),
    "MT": ("poor_text",),
}
# How much each row counts. Set by judgement.
SOURCE_WEIGHTS = {"paracrawl": 2.0, "demetr": 2.0, "tatoeba": 0.6}
SOUND_DEMETR_WEIGHT, SPOILED_WEIGHT = 6.0, 0.5
# These three were chosen by cross-validation over languages.
THRESHOLDS = {"labse": (0.02, 0.22), "any": (0.17, 0.28)}
FAULT_WEIGHTS = {"meaning": -1.0, "tokenisation": -3.0, "poor_text": -2.0}
# Subtracted from the logit for each unit of `cosine_shortfall`. The network learns most from small
# edits, and by itself makes too little of a loose translation's low cosine.
SHORTFALL_WEIGHT = 5.0
# The sizes of the corpora in which a row is seen during training, and their shares.
_CORPUS_SIZES = {1: 0.06, 4: 0.08, 20: 0.16, 2000: 0.7}
_CONTEXTS = 3
# Few of the languages are wholly unknown to LaBSE, so this share of all rows is seen as if it were.
_BLIND_SHARE = 0.03
_FAMILIARITY_PENALTY, _ENGLISH_FAMILIARITY = 1.0, 0.88
_NOT_FEATURES = (
    "rule",
    "rival_0",
    "rival_1",
    "foreign_0",
    "foreign_1",
    "unrelated",
    "length_ratio",
    "is_unknown",
)


def language_folds(pairs: Sequence[Pair], folds: int) -> np.ndarray:
    """Assigns each pair to a fold by its language other than English."""
    languages = (next(x for x in pair.languages if x != "en") for pair in pairs)
    return np.array([zlib.crc32(x.partition("_")[0].encode()) % folds for x in languages])


def fit_familiarity(inputs: Inputs, used: np.ndarray) -> Weights:
    """Fits a ridge probe from one side's mean states to its true translation's cosine."""
    is_clean = [
        x.label == "valid" and x.source != "paracrawl" and x.kind != "minor" for x in inputs.pairs
    ]
    rows = np.flatnonzero(used & is_clean)
    is_english = np.array([inputs.pairs[row].languages for row in rows]) == "en"
    targets = np.where(is_english, _ENGLISH_FAMILIARITY, inputs.table["cosine"][rows, None])
    # The other side of each pair with English, and a tenth of the English sides.
    chosen = is_english[:, ::-1] | (is_english & (rows[:, None] % 10 == 0))
    states, targets = inputs.arrays["pooled"][rows][chosen].astype(np.float32), targets[chosen]
    centre = states.mean(axis=0)
    states -= centre
    gram = states.T @ states + _FAMILIARITY_PENALTY * np.eye(states.shape[1])
    probe = np.float32(
        np.float16(np.linalg.solve(gram, states.T @ np.float32(targets - targets.mean())))
    )
    return {"familiarity": probe, "familiarity_bias": np.float32([targets.mean() - centre @ probe])}


def familiarity(inputs: Inputs, probe: Weights, rows: np.ndarray) -> np.ndarray:
    states = inputs.arrays["pooled"][rows].astype(np.float32)
    expected = (states @ probe["familiarity"] + probe["familiarity_bias"]).min(axis=1)
    return np.where(inputs.table["is_unknown"][rows], 0, expected)


def held_out_familiarity(inputs: Inputs, used: np.ndarray) -> np.ndarray:
    """Predicts each row from a probe that has not seen its language, as a user's may be new."""
    folds, values = language_folds(inputs.pairs, 7), np.zeros(len(used), np.float32)
    for fold in np.unique(folds):
        probe = fit_familiarity(inputs, used & (folds != fold))
        values[folds == fold] = familiarity(inputs, probe, np.flatnonzero(folds == fold))
    return values


def in_random_corpora(inputs: Inputs, table: Features, seed: int) -> Features:
    """Deals the rows into corpora of various sizes, and adds the features that need a corpus."""
    random, added = np.random.default_rng(seed), {}
    sampled = {
        x: table[x]
        for x in ("cosine", "unrelated", "length", "length_ratio", "familiarity")
        if x in table
    }
    for rows in corpora(inputs.pairs):
        rows = random.permutation(rows[table["rule"][rows] == 0])
        ends = (np.cumsum(list(_CORPUS_SIZES.values())) * len(rows)).round().astype(int)
        for size, share in zip(_CORPUS_SIZES, np.split(rows, ends[:-1]), strict=True):
            for start in range(0, len(share), size):
                own = take_rows(sampled, share[start : start + size])
                for name, values in CorpusStatistics.estimate(own).features(own).items():
                    column = added.setdefault(name, np.zeros(len(inputs.pairs), np.float32))
                    column[share[start : start + size]] = values
    is_blind = random.random(len(inputs.pairs)) < _BLIND_SHARE
    added["trust"][is_blind] = added["cosine_shortfall"][is_blind] = 0
    return table | added


def _row_weights(pairs: Sequence[Pair]) -> np.ndarray:
    def weight(pair: Pair) -> float:
        if pair.kind == "sound":
            return SOUND_DEMETR_WEIGHT
        is_spoiled = pair.original and pair.label != "valid"
        return SOURCE_WEIGHTS.get(pair.source, 1) * (SPOILED_WEIGHT if is_spoiled else 1)

    return np.float32(list(map(weight, pairs)))


def learnt_columns(inputs: Inputs, weights: Weights, rows: np.ndarray) -> Features:
    """Runs the token network, for the columns that `filter` computes as it encodes."""
    parts = []
    for own in np.array_split(rows, len(rows) // 512 + 1):
        scalars, vectors, sentences = (
            inputs.arrays[x][own] for x in ("scalars", "vectors", "sentences")
        )
        logits = networks.token_logits(weights, scalars, vectors * np.float32(STEP))
        parts.append(networks.learnt_features(weights, logits, sentences.astype(np.float32)))
    return {f"learnt_{number}": column for number, column in enumerate(np.concatenate(parts).T)}


def _train(
    inputs: Inputs, contexts: list[Features], rows: np.ndarray, with_tokens: bool
) -> PairModel:
    """Trains one classifier, not yet calibrated. A row takes another context each epoch."""
    hidden = _NOT_FEATURES if with_tokens else (*_NOT_FEATURES, "cosine")
    names = [name for name in contexts[0] if name not in hidden]
    values = np.stack([np.stack([table[x] for x in names], axis=1) for table in contexts])
    means, scales = values[:, rows].mean(axis=(0, 1)), values[:, rows].std(axis=(0, 1)) + 0.02
    values = np.clip((values - means) / scales, -8, 8)
    allowed = np.array(
        [[x in _ALLOWED.get(pair.label, (pair.label,)) for x in CLASSES] for pair in inputs.pairs]
    )
    weights, trust = _row_weights(inputs.pairs), np.stack([table["trust"] for table in contexts])
    is_gated = np.array([x in inputs.table and x not in inputs.text_table for x in names])
    gates = networks.encoder_gate(trust)[..., None]
    values = np.where(is_gated, gates * values, values)
    arrays = ("scalars", "vectors", "sentences", "token_labels") if with_tokens else ()

    def batch_of(own: np.ndarray, epoch: int) -> training.Batch:
        context = (own + epoch) % len(contexts)
        # Where the encoder says little, the prior decides, and it must be to keep the pair.
        prior = np.where(allowed[own, 0], 1, 0.1 + 0.9 * trust[context, own] ** 2)
        batch = {
            "features": values[context, own],
            "allowed": allowed[own],
            "weight": weights[own] * prior,
            "gate": gates[context, own],
        }
        return batch | {name: inputs.arrays[name][own] for name in arrays}

    fitted = training.train(batch_of, rows)
    learnt = training.LEARNT_FEATURES if with_tokens else 0
    if with_tokens:
        shortfall = names.index("cosine_shortfall")
        fitted["linear"][shortfall, 0] -= SHORTFALL_WEIGHT * scales[shortfall]
    fitted |= {
        "is_gated": np.append(is_gated, np.ones(learnt)).astype(np.float32),
        "means": np.append(means, np.zeros(learnt, np.float32)),
        "scales": np.append(scales, np.ones(learnt, np.float32)),
        "fault_weights": np.float32([FAULT_WEIGHTS.get(name, 0) for name in CLASSES[1:]]),
    }
    return PairModel(names + [f"learnt_{number}" for number in range(learnt)], fitted, 1, 0, (), {})


def _calibrate(model: PairModel, table: Features, is_valid: np.ndarray) -> PairModel:
    """Fits Platt scaling and the rules' scores to a table of rated pairs."""
    passes = table["rule"] == 0
    logits, _ = model.predict(model.standardise(take_rows(table, passes)))
    design = np.column_stack([np.ones(len(logits)), logits])
    offset, slope = logistic_regression(design, is_valid[passes], np.zeros(2)).round(4).tolist()
    rule_scores = {}
    for rule in np.unique(table["rule"][~passes]).astype(int):
        valid = is_valid[table["rule"] == rule]
        # Shrunk towards 0, and kept under the threshold for a crawl.
        rule_scores[BROKEN[rule]] = round(min(float(valid.sum() / (len(valid) + 20)), 0.2), 2)
    return dataclasses.replace(model, slope=slope, offset=offset, rule_scores=rule_scores)


def fit(inputs: Inputs, used: np.ndarray, name: str) -> PairModel:
    """Fits the classifier `labse` or `any` to the `used` pairs."""
    used = used & [
        x.source != "refresd" and x.label != "F" and x.kind != "minor" for x in inputs.pairs
    ]
    rows = np.flatnonzero(used & (inputs.table["rule"] == 0))
    rated = np.flatnonzero(used & [pair.source == "paracrawl" for pair in inputs.pairs])
    if name == "labse":
        tables = [inputs.table | {"familiarity": held_out_familiarity(inputs, used)}] * _CONTEXTS
    else:
        tables = [inputs.text_table | cosines for cosines in inputs.other_cosines.values()]
    contexts = [in_random_corpora(inputs, table, seed) for seed, table in enumerate(tables)]
    model = _train(inputs, contexts, rows, with_tokens=name == "labse")
    model = dataclasses.replace(model, thresholds=THRESHOLDS[name])
    table = take_rows(contexts[0], rated)
    if name == "labse":
        model.weights.update(fit_familiarity(inputs, used))
        table |= learnt_columns(inputs, model.weights, rated)
    return _calibrate(model, table, np.array([inputs.pairs[row].label == "valid" for row in rated]))


def write(models: dict[str, PairModel]) -> None:
    """Writes the file that `shipped_model` reads. Matrices take 16 bits."""
    record, tensors = {"credit": CREDIT}, {}
    for name, model in models.items():
        record[name] = {key: value for key, value in vars(model).items() if key != "weights"}
        for key, value in model.weights.items():
            tensors[f"{name}/{key}"] = np.ascontiguousarray(
                value, np.float16 if value.size > 500 else np.float32
            )
    tensors["record"] = np.frombuffer(json.dumps(record).encode(), np.uint8)
    path = Path(package.__file__).with_name("filter.safetensors")
    path.write_bytes(safetensors.numpy.save(tensors))


def inputs_from_arguments(description: str) -> tuple[Inputs, TextEmbedder]:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--encoder", action="append", default=[])
    parser.add_argument("--precision", default="int8")
    args = parser.parse_args()
    sources = data_sets.demetr, data_sets.clean_and_spoiled, data_sets.paracrawl, data_sets.refresd
    pairs = [pair for source in sources for pair in source(args.data)]
    labse = TextEmbedder.load(DEFAULT_MODEL, args.precision)
    args.folder.mkdir(exist_ok=True)
    return prepare(pairs, args.folder, labse, args.encoder), labse


def main() -> None:
    inputs, labse = inputs_from_arguments(__doc__)
    models = {
        name: fit(inputs, np.ones(len(inputs.pairs), bool), name) for name in ("labse", "any")
    }
    models["labse"] = dataclasses.replace(models["labse"], encoder_digest=layers_digest(labse))
    write(models)


if __name__ == "__main__":
    main()
