"""Removes pieces from a model's vocabulary, or adds some, with their rows of the table."""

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
from labse_jax.tokens.tokenizer import Tokenizer, sound_splitter

_WORD_START = "▁"
_BY_ROW: tuple[str, ...] = ("table", "mlm_bias")


class Pieces:
    """A WordPiece or SentencePiece vocabulary, spelt WordPiece's way whichever it is."""

    def __init__(self, tokenizer: Tokenizer) -> None:
        self._tokenizer = tokenizer
        self._definition = tokenizer.parsed()
        model = self._definition["model"]
        require(
            model["type"] in ("WordPiece", "Unigram"),
            f"a {model['type']} vocabulary cannot be edited, only WordPiece and SentencePiece",
        )
        self._is_unigram = model["type"] == "Unigram"
        self._stored = [tokenizer.piece(index) for index in range(tokenizer.size)]
        self._scores = [score for _, score in model["vocab"]] if self._is_unigram else []
        self._scores += [0.0] * (tokenizer.size - len(self._scores))
        self.spellings = [self._as_wordpiece(piece) for piece in self._stored]
        self._ids = {piece: index for index, piece in enumerate(self.spellings)}
        self._unigram: Any = None
        if self._is_unigram:
            self._unigram = tokenizers.Tokenizer.from_str(tokenizer.definition).model

    def __contains__(self, piece: object) -> bool:
        return piece in self._ids

    def _as_wordpiece(self, stored: str) -> str:
        if not self._is_unigram:
            return stored
        return stored[1:] if stored.startswith(_WORD_START) else JOINER + stored

    def _as_stored(self, piece: str) -> str:
        if not self._is_unigram:
            return piece
        return piece.removeprefix(JOINER) if piece.startswith(JOINER) else _WORD_START + piece

    def segmentation(self, piece: str) -> list[int]:
        """The ids that this vocabulary spells a piece with, skipping characters it lacks."""
        if self._is_unigram:
            return [token.id for token in self._unigram.tokenize(self._as_stored(piece))]
        prefix, rest = (JOINER, piece[2:]) if piece.startswith(JOINER) else ("", piece)
        ids = []
        while rest:
            end = next((n for n in range(len(rest), 0, -1) if prefix + rest[:n] in self), 1)
            ids.append(self._ids.get(prefix + rest[:end], self._tokenizer.unknown_id))
            prefix, rest = JOINER, rest[end:]
        return ids

    def within(self, words: Iterable[str]) -> list[int]:
        """The ids that these words could be spelt with, and the special ones."""
        parts = {word[a:b] for word in words for b in range(len(word) + 1) for a in range(b + 1)}
        found = {self._ids.get(prefix + part) for part in parts for prefix in ("", JOINER)}
        return sorted({*self._tokenizer.special_ids, *(x for x in found if x is not None)})

    def tokenizer_with(self, kept: Sequence[int], added: Sequence[str] = ()) -> Tokenizer:
        """The kept ids, renumbered in order, and after them the added pieces."""
        definition = {**self._definition, "model": {**self._definition["model"]}}
        new_id = {old: new for new, old in enumerate(kept)}
        stored = [self._stored[old] for old in kept] + [self._as_stored(p) for p in added]
        if self._is_unigram:
            # A new piece must beat the pieces that it replaces, or it would never be chosen.
            scores = [self._scores[old] for old in kept] + [self._new_score(p) for p in added]
            definition["model"]["vocab"] = list(zip(stored, scores, strict=True))
            definition["model"]["unk_id"] = new_id[self._tokenizer.unknown_id]
        else:
            definition["model"]["vocab"] = {piece: index for index, piece in enumerate(stored)}
        definition["added_tokens"] = [
            {**token, "id": new_id[token["id"]]}
            for token in definition["added_tokens"]
            if token["id"] in new_id
        ]
        start, end = (new_id[old] for old in (self._tokenizer.start_id, self._tokenizer.end_id))
        backend = tokenizers.Tokenizer.from_str(json.dumps({**definition, "post_processor": None}))
        backend.post_processor = _framing(self._definition, {stored[i]: i for i in (start, end)})
        if self._tokenizer.is_sound:
            backend.pre_tokenizer = sound_splitter(stored)
        return Tokenizer(backend.to_str(), self._tokenizer.prompt, self._tokenizer.lowercase)

    def _new_score(self, piece: str) -> float:
        parts = [self._scores[index] or -20.0 for index in self.segmentation(piece)]
        return max(sum(parts) + 1, -14.0) if len(parts) > 1 else -14.0


def _framing(definition: dict[str, Any], ids: dict[str, int]) -> Any:
    start, end = ids
    between = f"{end} {end} $B" if definition["model"]["type"] == "Unigram" else f"{end} $B"
    return tokenizers.processors.TemplateProcessing(
        single=f"{start} $A {end}",
        pair=f"{start} $A {between} {end}",
        special_tokens=list(ids.items()),
    )


def _with_vocabulary(model: Model, tokenizer: Tokenizer, by_row: dict[str, np.ndarray]) -> Model:
    config = dataclasses.replace(model.config, vocab_size=tokenizer.size)
    return dataclasses.replace(
        model, config=config, params=model.params | by_row, tokenizer=tokenizer
    )


def trimmed(model: Model, used: Collection[int], characters: Collection[str]) -> Model:
    """Keeps the `used` ids, the special ones, and the pieces that are one of `characters`."""
    pieces = Pieces(model.tokenizer)
    single = {
        index
        for index, piece in enumerate(pieces.spellings)
        if not piece or piece.removeprefix(JOINER) in characters
    }
    # Ids up to the padding token's stay put: XLM-R counts its positions from that id.
    special = {*model.tokenizer.special_ids, *range(model.config.position_offset)}
    kept = sorted({*used, *single, *special})
    by_row = {name: model.params[name][kept] for name in _BY_ROW if name in model.params}
    return _with_vocabulary(model, pieces.tokenizer_with(kept), by_row)


def starting_rows(
    model: Model, pieces: Pieces, added: Sequence[str], name: str = "table"
) -> np.ndarray:
    """For each added piece, the mean of the rows of its old segmentation."""
    old = model.params[name]
    rows = [old[pieces.segmentation(piece)].mean(axis=0, dtype=np.float32) for piece in added]
    return np.array(rows, np.float32).reshape(len(added), *old.shape[1:])


def extended(model: Model, pieces: Pieces, added: Sequence[str]) -> Model:
    """Appends pieces. Every old piece keeps its id and its row."""
    size = model.tokenizer.size
    by_row = {
        name: joined_rows(model.params[name][:size], starting_rows(model, pieces, added, name))
        for name in _BY_ROW
        if name in model.params
    }
    return _with_vocabulary(model, pieces.tokenizer_with(range(size), added), by_row)
