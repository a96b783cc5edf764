"""Turns a batch of pairs into a table: the rule that each breaks, or else its features.

A table has a row for each pair. Besides the features, which are 0 where a rule is broken, it has:

- `rule`: the number of the broken rule in `text_rows.BROKEN`, or 0.
- `rival_0`, `foreign_0`, `rival_1`, `foreign_1`: each side's `LanguageEvidence`.
- `value_spans`, `word_spans`: where the values and the words are that do not match.
- `stopped_early`, for LaBSE: 1 where its lower layers showed the sides to be unrelated. Of the
  encoder's features, such a row has only `familiarity`, which is its batch's.
"""

import hashlib
import itertools
from collections.abc import Collection, Sequence
from typing import Any

import jax
import numpy as np

from labse_jax.bitext.judging import early_exit, networks
from labse_jax.bitext.judging.encoding import EncodedSentence, encode_pairs, sentence_vectors
from labse_jax.bitext.judging.mismatches import locate
from labse_jax.bitext.judging.model import PairModel, shipped_model
from labse_jax.bitext.judging.text_rows import as_table, text_table
from labse_jax.bitext.judging.token_evidence import token_evidence
from labse_jax.bitext.weights import Features
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.tasks.stages import Advance
from labse_jax.tokens.tokenizer import Tokenizer

# The token network runs on this many pairs at once.
_NETWORK_BATCH = 128
# Besides a pair's worst token, those are shown whose logit is positive or within this of it.
_SHOWN_WITHIN = 2.5


def layers_digest(embedder: TextEmbedder) -> str:
    """Hashes the layers' biases and scales, which stay as they are when a vocabulary is edited."""
    small = (x for x in jax.tree.leaves(embedder.model.params["encoder"]["body"]) if x.ndim == 1)
    return hashlib.sha256(b"".join(np.float32(x).tobytes() for x in small)).hexdigest()[:16]


def has_labse_layers(embedder: TextEmbedder) -> bool:
    """Tells by a hash whether an encoder's layers have LaBSE's own weights, not fine-tuned ones.

    Only then do the token features apply. Its embedding matrix may differ.
    """
    model = shipped_model("labse")
    return (
        not embedder.model.is_static
        and 2 * embedder.dimension == len(model.weights["style"])
        and layers_digest(embedder) == model.encoder_digest
    )


def model_for(embedder: TextEmbedder) -> PairModel:
    """Chooses the classifier that suits an encoder's features."""
    return shipped_model("labse" if has_labse_layers(embedder) else "any")


def cosine_features(vectors: np.ndarray) -> Features:
    """Computes each pair's cosine from `[pairs, 2, width]`, and that of a far row's second side."""
    far = np.roll(vectors[:, 1], len(vectors) // 2, axis=0)
    return {
        "cosine": np.vecdot(vectors[:, 0], vectors[:, 1]),
        "unrelated": np.vecdot(vectors[:, 0], far),
    }


def _word_at(tokenizer: Tokenizer, ids: np.ndarray, position: int) -> str:
    """Joins the subwords of the word that has a token at this position."""
    start, end = position, position + 1
    while start and tokenizer.piece(int(ids[start])).startswith("##"):
        start -= 1
    while end < len(ids) and tokenizer.piece(int(ids[end])).startswith("##"):
        end += 1
    return "".join(tokenizer.piece(int(x)).removeprefix("##") for x in ids[start:end])


def _suspect_words(
    tokenizer: Tokenizer,
    sides: Sequence[EncodedSentence],
    positions: np.ndarray,
    logits: np.ndarray,
) -> tuple[list[str], list[str]]:
    """Names each side's words that the token network most takes for errors, the worst first."""
    words: tuple[list[str], list[str]] = [], []
    least = min(logits.max() - _SHOWN_WITHIN, 0)
    for side, own in enumerate(words):
        for at in np.argsort(-logits[side], kind="stable"):
            if logits[side, at] >= least:
                word = _word_at(tokenizer, sides[side].ids, int(positions[side, at]))
                if word not in own and any(map(str.isalnum, word)):
                    own.append(word)
    return words


def has_unknown_side(tokenizer: Tokenizer, texts: Sequence[str], ids: Sequence[Any]) -> bool:
    """Tells whether either side is mostly in characters that the vocabulary lacks."""
    return any(map(tokenizer.is_mostly_unknown, texts, map(list, ids)))


def _labse_features(
    pairs: Sequence[Sequence[str]],
    texts: Sequence[Sequence[str]],
    embedder: TextEmbedder,
    advance: Advance,
    exit_early: bool,
) -> tuple[list[int], Features]:
    """Runs LaBSE and the token network on pairs.

    `pairs` are the texts as they were given, and `texts` those that are encoded.

    Returns:
        The indices of the pairs that did not stop early, and the columns that come of those.
    """
    weights, tokenizer = shipped_model("labse").weights, embedder.model.tokenizer
    encoded = encode_pairs(embedder, texts, advance, exit_early)
    rows: dict[int, dict[str, float]] = {}
    vectors, spans = [], []
    while batch := list(itertools.islice(encoded, _NETWORK_BATCH)):
        evidence = [token_evidence(*sides) for _, sides in batch]
        _, positions, scalars, states, sentences, pooled = map(
            np.stack, zip(*evidence, strict=True)
        )
        logits = networks.token_logits(weights, scalars, states)
        learnt = networks.learnt_features(weights, logits, sentences)
        familiarity = (pooled @ weights["familiarity"] + weights["familiarity_bias"]).min(axis=1)
        for at, (row, sides) in enumerate(batch):
            words = _suspect_words(tokenizer, sides, positions[at], logits[at, ..., 0])
            spans.append(locate(words, pairs[row]))
            named = {f"learnt_{number}": value for number, value in enumerate(learnt[at])}
            is_known = not has_unknown_side(tokenizer, texts[row], [x.ids for x in sides])
            named["familiarity"] = familiarity[at] if is_known else 0
            rows[row] = {**evidence[at].features, **named}
            vectors.append([side.vector for side in sides])
    if not rows:
        return [], {}
    columns = as_table(list(rows.values())) | cosine_features(np.array(vectors))
    return list(rows), columns | {"word_spans": np.array(spans)}


def _set_rows(table: Features, rows: np.ndarray, columns: Features) -> None:
    """Writes some rows of a table. A column that is new is 0 in the others."""
    for name, column in columns.items():
        if name not in table:
            table[name] = np.zeros((len(table["rule"]), *column.shape[1:]), column.dtype)
        table[name][rows] = column


def _add_labse_features(
    table: Features,
    pairs: Sequence[Sequence[str]],
    texts: Sequence[Sequence[str]],
    embedder: TextEmbedder,
    advance: Advance,
    full_depth: bool,
) -> None:
    """Fills in the rows that break no rule: a sample, and then the rest, which may stop early.

    `pairs` and `texts` are as for `_labse_features`, with an item for each row of the table.
    """

    def encode(rows: np.ndarray, exit_early: bool) -> np.ndarray:
        """Fills in some rows, and returns those of them that stopped early."""
        own_pairs, own_texts = [pairs[at] for at in rows], [texts[at] for at in rows]
        finished, columns = _labse_features(own_pairs, own_texts, embedder, advance, exit_early)
        _set_rows(table, rows[finished], columns)
        return np.delete(rows, finished)

    passing = np.flatnonzero(table["rule"] == 0)
    sample = passing if full_depth else early_exit.sample_of(passing)
    encode(sample, exit_early=False)
    familiarity = table["familiarity"][sample]
    stopped = encode(np.setdiff1d(passing, sample), early_exit.knows_languages(familiarity))
    table["familiarity"][stopped] = np.median(familiarity)
    _set_rows(table, stopped, {"stopped_early": np.ones(len(stopped), np.float32)})


def feature_table(
    pairs: Sequence[Sequence[str] | str],
    languages: Sequence[str],
    embedder: TextEmbedder,
    without: Collection[str] = (),
    advance: Advance = lambda _: None,
    full_depth: bool = False,
) -> Features:
    """Applies the rules to pairs, and encodes those that pass.

    Args:
        pairs: Two texts each, or the name of a rule that the row is known to break.
        languages: Those of the two sides.
        embedder: LaBSE gives token features too, and any other encoder only its cosine.
        without: The rules that are switched off.
        advance: Is told how many more pairs are done.
        full_depth: Whether unrelated sides also go through all of LaBSE's layers.
    """
    table, encoder_texts = text_table(pairs, languages, without)
    passing = np.flatnonzero(table["rule"] == 0)
    advance(len(pairs) - len(passing))
    table["word_spans"] = np.zeros_like(table["value_spans"])
    if not len(passing):
        return table
    if has_labse_layers(embedder):
        _add_labse_features(table, pairs, encoder_texts, embedder, advance, full_depth)
    else:
        sides = list(itertools.chain.from_iterable(encoder_texts))
        vectors = sentence_vectors(embedder, sides, lambda done: advance(done / 2))
        _set_rows(table, passing, cosine_features(vectors.reshape(len(passing), 2, -1)))
    return table
