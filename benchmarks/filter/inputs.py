"""Computes the networks' inputs for labelled pairs, once, into a folder of arrays."""

import difflib
import itertools
import pickle
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from benchmarks.filter.pairs import Pair
from benchmarks.filter.states import StateCache
from labse_jax.bitext.judging.encoding import EncodedSentence, sentence_vectors
from labse_jax.bitext.judging.features import (
    cosine_features,
    has_unknown_side,
)
from labse_jax.bitext.judging.rules import MAX_CHARACTERS
from labse_jax.bitext.judging.sides import PairSide
from labse_jax.bitext.judging.text_rows import as_table, stack_tables, text_table
from labse_jax.bitext.judging.token_evidence import token_evidence
from labse_jax.bitext.weights import Features
from labse_jax.inference.text_embedder import TextEmbedder

# Token vectors are stored as 8-bit multiples of this. Only a few outliers are clipped.
STEP = 1 / 800


class Inputs(NamedTuple):
    """A row for each pair.

    Attributes:
        text_table: The rule that each breaks, and the features of its text.
        table: Those, the features of the token matches, and whether a side `is_unknown`.
        arrays: The other fields of `TokenEvidence`, mapped from disk, and `token_labels`: 1 for a
            token that an edit has made wrong, 0 for a sound one, and -1 where that is not known.
        other_cosines: By encoder, the columns that the `any` model gets from it.
    """

    pairs: Sequence[Pair]
    text_table: Features
    table: Features
    arrays: dict[str, np.ndarray]
    other_cosines: dict[str, Features]


def encoder_texts(texts: Sequence[str]) -> list[str]:
    return [PairSide(text[: MAX_CHARACTERS + 1], "en").encoder_text for text in texts]


def _token_labels(
    pair: Pair, sides: Sequence[EncodedSentence], positions: np.ndarray, cache: StateCache
) -> np.ndarray:
    """Labels the tokens that an edit put in, and those whose translation it took out."""
    labels = np.full(positions.shape, 0 if pair.label == "valid" else -1, np.int8)
    if pair.label == "valid" or not pair.original:
        return labels
    edited = 0 if pair.texts[0] != pair.original[0] else 1
    clean, other = cache[encoder_texts(pair.original)[edited]], sides[1 - edited]
    matcher = difflib.SequenceMatcher(None, clean.ids.tolist(), sides[edited].ids.tolist(), False)
    removed, added = [], []
    for operation, start, stop, new_start, new_stop in matcher.get_opcodes():
        if operation != "equal":
            removed += range(start, stop)
            added += range(new_start, new_stop)
    before = (other.states @ clean.states.swapaxes(1, 2)).mean(axis=0)
    after = (other.states @ sides[edited].states.swapaxes(1, 2)).mean(axis=0)
    has_lost = before.max(axis=1) - after.max(axis=1) > 0.05
    orphans = np.flatnonzero(np.isin(before.argmax(axis=1), removed) & has_lost)
    labels[edited] = np.isin(positions[edited], added)
    labels[1 - edited] = np.isin(positions[1 - edited], orphans)
    return labels


def _compute_token_arrays(pairs: Sequence[Pair], cache: StateCache, folder: Path) -> Features:
    arrays: dict[str, np.ndarray] = {}
    rows, vectors = [], []
    for at, pair in enumerate(tqdm(pairs, "Matching tokens", mininterval=60)):
        sides = [cache[text] for text in encoder_texts(pair.texts)]
        evidence = token_evidence(*sides)
        values = {
            "scalars": evidence.scalars,
            "vectors": np.rint(evidence.vectors / STEP).clip(-127, 127).astype(np.int8),
            "sentences": evidence.sentences.astype(np.float16),
            "pooled": evidence.pooled.astype(np.float16),
            "token_labels": _token_labels(pair, sides, evidence.positions, cache),
        }
        for name, value in values.items():
            if name not in arrays:
                shape = (len(pairs), *value.shape)
                arrays[name] = np.lib.format.open_memmap(
                    folder / f"{name}.npy", "w+", value.dtype, shape
                )
            arrays[name][at] = value
        rows.append(evidence.features)
        vectors.append([side.vector.astype(np.float16) for side in sides])
    return as_table(rows) | _cosines_by_corpus(pairs, np.array(vectors))


def corpora(pairs: Sequence[Pair]) -> list[np.ndarray]:
    """The rows of each data set's language pair."""
    keys = [f"{pair.source} {pair.languages}" for pair in pairs]
    order = np.argsort(keys, kind="stable")
    return [np.array(list(rows)) for _, rows in itertools.groupby(order, keys.__getitem__)]


def _cosines_by_corpus(pairs: Sequence[Pair], vectors: np.ndarray) -> Features:
    columns = {name: np.zeros(len(pairs), np.float32) for name in ("cosine", "unrelated")}
    for rows in corpora(pairs):
        for name, values in cosine_features(vectors[rows].astype(np.float32)).items():
            columns[name][rows] = values
    return columns


def _stored(path: Path, compute: Callable[[], Features]) -> Features:
    if not path.exists():
        path.write_bytes(pickle.dumps(compute()))
    return pickle.loads(path.read_bytes())


def prepare(
    pairs: Sequence[Pair], folder: Path, labse: TextEmbedder, others: Sequence[str]
) -> Inputs:
    """Computes whatever the folder does not hold yet. `others` name further encoders."""

    def tokens() -> Features:
        cache = StateCache(folder / "states.db")
        cache.add(encoder_texts([text for pair in pairs for text in pair.texts]), labse)
        return _compute_token_arrays(pairs, cache, folder)

    def texts() -> Features:
        runs = itertools.groupby(tqdm(pairs, "Text", mininterval=60), lambda pair: pair.languages)
        tables = [text_table([x.texts for x in run], languages).features for languages, run in runs]
        return {name: x for name, x in stack_tables(tables).items() if x.dtype == np.float32}

    def cosines(name: str) -> Features:
        sides = encoder_texts([text for pair in pairs for text in pair.texts])
        vectors = sentence_vectors(TextEmbedder.load(name, labse.precision), sides, lambda _: None)
        return _cosines_by_corpus(pairs, vectors.reshape(len(pairs), 2, -1))

    def unknown() -> Features:
        tokenizer, sides = labse.model.tokenizer, [encoder_texts(pair.texts) for pair in pairs]
        ids = (tokenizer.sequences(own, labse.model.max_length)[0] for own in sides)
        return {
            "is_unknown": np.array(
                [*map(has_unknown_side, itertools.repeat(tokenizer), sides, ids)]
            )
        }

    of_text = _stored(folder / "text.pickle", texts)
    table = of_text | _stored(folder / "tokens.pickle", tokens)
    table |= _stored(folder / "unknown.pickle", unknown)
    arrays = {path.stem: np.load(path, mmap_mode="r") for path in folder.glob("*.npy")}
    other_cosines = {"LaBSE": {name: table[name] for name in ("cosine", "unrelated")}}
    for name in others:
        path = folder / f"cosines-{name.replace('/', '-')}.pickle"
        other_cosines[name] = _stored(path, lambda name=name: cosines(name))
    return Inputs(pairs, of_text, table, arrays, other_cosines)
