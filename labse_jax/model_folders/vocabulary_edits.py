"""Trims or extends a model's vocabulary, together with its embedding matrix."""

import dataclasses
import json
from collections.abc import Collection, Iterable, Sequence
from typing import Any

import numpy as np
import tokenizers

from labse_jax.errors import require
from labse_jax.model_folders.model import Model
from labse_jax.model_folders.weights import joined_rows
from labse_jax.tokens.repair import JOINER
from labse_jax.tokens.tokenizer import Tokenizer, robust_pre_tokenizer

# SentencePiece's prefix for a subword that starts a word.
_WORD_START = "▁"
# The parameters that have a row for each subword.
_PER_SUBWORD_PARAMS: tuple[str, ...] = ("table", "mlm_bias")
# Unigram log-probabilities for scoring a new subword, set by judgement: the least that it gets,
# and what stands in for a part that has no score, such as the unknown token.
_MIN_NEW_SCORE = -14.0
_MISSING_SCORE = -20.0


class Pieces:
    """An editable view of a WordPiece or a SentencePiece Unigram vocabulary.

    Subwords go in and come out in WordPiece's notation for both: `##ing` continues a word, and
    `walk` starts one, where SentencePiece would store `ing` and `▁walk`.

    Attributes:
        spellings: The subwords, in the order of their ids.
    """

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._definition = tokenizer.parse_definition()
        model = self._definition["model"]
        require(
            model["type"] in ("WordPiece", "Unigram"),
            f"a {model['type']} vocabulary cannot be edited, only WordPiece and SentencePiece",
        )
        self._is_unigram = model["type"] == "Unigram"
        self._stored_subwords = [tokenizer.piece(index) for index in range(tokenizer.size)]
        self.spellings = [self._to_wordpiece(subword) for subword in self._stored_subwords]
        self._ids = {subword: index for index, subword in enumerate(self.spellings)}
        self._unigram_model: Any = None
        self._unigram_scores: list[float] = []
        if self._is_unigram:
            self._unigram_model = tokenizers.Tokenizer.from_str(tokenizer.definition).model
            scores = [score for _, score in model["vocab"]]
            # Added tokens come after the model's own, and have no score.
            self._unigram_scores = scores + [0.0] * (tokenizer.size - len(scores))

    def __contains__(self, subword: object) -> bool:
        return subword in self._ids

    def segmentation(self, subword: str) -> list[int]:
        """Tokenises a subword, which need not be in the vocabulary, into existing subwords' ids.

        A character that the vocabulary lacks gets the unknown token's id.
        """
        if self._is_unigram:
            return [token.id for token in self._unigram_model.tokenize(self._to_stored(subword))]
        prefix = JOINER if subword.startswith(JOINER) else ""
        rest = subword.removeprefix(JOINER)
        ids = []
        while rest:
            length = len(rest)
            while length > 1 and prefix + rest[:length] not in self:
                length -= 1
            ids.append(self._ids.get(prefix + rest[:length], self._tokenizer.unknown_id))
            prefix = JOINER
            rest = rest[length:]
        return ids

    def within(self, words: Iterable[str]) -> list[int]:
        """Lists, sorted, the ids of all subwords that occur inside `words`, and the special ids."""
        substrings = {
            word[start:end]
            for word in words
            for end in range(len(word) + 1)
            for start in range(end + 1)
        }
        ids = set(self._tokenizer.special_ids)
        for substring in substrings:
            for subword in (substring, JOINER + substring):
                if subword in self._ids:
                    ids.add(self._ids[subword])
        return sorted(ids)

    def tokenizer_with(self, kept: Sequence[int], added: Sequence[str] = ()) -> Tokenizer:
        """Builds a tokenizer with an edited vocabulary, and otherwise the same settings.

        Args:
            kept: The ids of the subwords to keep, special tokens included. They are renumbered
                from 0, in this order.
            added: New subwords, which get the ids after those.
        """
        original = self._tokenizer
        new_ids = {old_id: new_id for new_id, old_id in enumerate(kept)}
        subwords = [self._stored_subwords[old_id] for old_id in kept]
        subwords += [self._to_stored(subword) for subword in added]

        model = dict(self._definition["model"])
        if self._is_unigram:
            scores = [self._unigram_scores[old_id] for old_id in kept]
            scores += [self._score_new_subword(subword) for subword in added]
            model["vocab"] = list(zip(subwords, scores, strict=True))
            model["unk_id"] = new_ids[original.unknown_id]
        else:
            model["vocab"] = {subword: index for index, subword in enumerate(subwords)}
        added_tokens = [
            {**token, "id": new_ids[token["id"]]}
            for token in self._definition["added_tokens"]
            if token["id"] in new_ids
        ]
        edits = {"model": model, "added_tokens": added_tokens, "post_processor": None}

        backend = tokenizers.Tokenizer.from_str(json.dumps(self._definition | edits))
        backend.post_processor = self._build_post_processor(new_ids)
        if original.is_robust:
            backend.pre_tokenizer = robust_pre_tokenizer(subwords)
        return Tokenizer(backend.to_str(), original.prompt, original.lowercase)

    def _to_wordpiece(self, stored: str) -> str:
        """Converts a subword from the vocabulary's own notation to WordPiece's."""
        if not self._is_unigram:
            return stored
        if stored.startswith(_WORD_START):
            return stored.removeprefix(_WORD_START)
        return JOINER + stored

    def _to_stored(self, subword: str) -> str:
        """Converts a subword from WordPiece's notation to the vocabulary's own."""
        if not self._is_unigram:
            return subword
        if subword.startswith(JOINER):
            return subword.removeprefix(JOINER)
        return _WORD_START + subword

    def _score_new_subword(self, subword: str) -> float:
        """Chooses a Unigram log-probability that beats the subword's old segmentation.

        With a lower one, the tokenizer would never use the new subword.
        """
        scores = [
            self._unigram_scores[index] or _MISSING_SCORE for index in self.segmentation(subword)
        ]
        if len(scores) <= 1:
            return _MIN_NEW_SCORE
        return max(sum(scores) + 1, _MIN_NEW_SCORE)

    def _build_post_processor(self, new_ids: dict[int, int]) -> Any:
        """Builds the template that adds the start and end tokens, under their new ids."""
        start_id, end_id = self._tokenizer.start_id, self._tokenizer.end_id
        start, end = self._stored_subwords[start_id], self._stored_subwords[end_id]
        # XLM-R separates the sentences of a pair by two end tokens, and BERT by one.
        separator = f"{end} {end}" if self._is_unigram else end
        return tokenizers.processors.TemplateProcessing(
            single=f"{start} $A {end}",
            pair=f"{start} $A {separator} $B {end}",
            special_tokens=[(start, new_ids[start_id]), (end, new_ids[end_id])],
        )


def trimmed(model: Model, used: Collection[int], characters: Collection[str]) -> Model:
    """Removes the subwords that a text does not need, and their rows of the embedding matrix.

    Args:
        model: The model.
        used: The ids to keep, besides those of the special tokens.
        characters: Subwords that consist of one of these are kept too, so that unseen words can
            still be tokenised.
    """
    vocabulary = Pieces(model.tokenizer)
    # SentencePiece's bare word-start marker is empty in WordPiece's notation.
    character_ids = {
        index
        for index, subword in enumerate(vocabulary.spellings)
        if not subword or subword.removeprefix(JOINER) in characters
    }
    # Ids up to the padding token's must not move, because XLM-R counts its positions from that id.
    special_ids = {*model.tokenizer.special_ids, *range(model.config.position_offset)}
    kept = sorted({*used, *character_ids, *special_ids})
    new_params = {
        name: model.params[name][kept] for name in _PER_SUBWORD_PARAMS if name in model.params
    }
    return _replace_vocabulary(model, vocabulary.tokenizer_with(kept), new_params)


def extended(model: Model, pieces: Pieces, added: Sequence[str]) -> Model:
    """Appends subwords to the vocabulary. Every old subword keeps its id and its embedding.

    A new subword's embedding starts as the mean of those of its old segmentation.

    Args:
        model: The model.
        pieces: The view of its vocabulary.
        added: The new subwords, in WordPiece's notation.
    """
    size = model.tokenizer.size
    new_params = {}
    for name in _PER_SUBWORD_PARAMS:
        if name in model.params:
            old_rows = model.params[name]
            new_rows = _mean_of_segmentations(old_rows, pieces, added)
            new_params[name] = joined_rows(old_rows[:size], new_rows)
    return _replace_vocabulary(model, pieces.tokenizer_with(range(size), added), new_params)


def _mean_of_segmentations(
    old_rows: np.ndarray, vocabulary: Pieces, subwords: Sequence[str]
) -> np.ndarray:
    """Averages, for each subword, the rows of the ids that `vocabulary` tokenises it into."""
    means = [
        old_rows[vocabulary.segmentation(subword)].mean(axis=0, dtype=np.float32)
        for subword in subwords
    ]
    return np.array(means, np.float32).reshape(len(subwords), *old_rows.shape[1:])


def _replace_vocabulary(
    model: Model, tokenizer: Tokenizer, per_subword_params: dict[str, np.ndarray]
) -> Model:
    config = dataclasses.replace(model.config, vocab_size=tokenizer.size)
    params = model.params | per_subword_params
    return dataclasses.replace(model, config=config, params=params, tokenizer=tokenizer)
