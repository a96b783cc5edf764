"""WordPiece at the speed that a static model needs, through model2vec's tokenizer.

That tokenizer gives the ids of the `tokenizers` library many times as fast, but it leaves out
`[UNK]`. So its ids count only for a text whose characters they all account for.
"""

import functools
import itertools
from collections.abc import Sequence

import model2vec_rs
import numpy as np
import tokenizers

from labse_jax.tokens.repair import JOINER

# Loading LaBSE's vocabulary a second time takes as long as `tokenizers` needs for this many texts.
TEXTS_BEFORE_LOADING = 15_000


def keeps_characters(backend: tokenizers.Tokenizer) -> bool:
    """Tells whether a tokenizer is cased BERT's, whose subwords spell the text as it is written."""
    normalizer = backend.normalizer
    return (
        isinstance(backend.model, tokenizers.models.WordPiece)
        and backend.model.continuing_subword_prefix == JOINER
        and isinstance(backend.pre_tokenizer, tokenizers.pre_tokenizers.BertPreTokenizer)
        and isinstance(normalizer, tokenizers.normalizers.BertNormalizer)
        and not (normalizer.lowercase or normalizer.strip_accents)
    )


def _length(text: str) -> int:
    """Counts the characters other than spaces, which no subword stands for."""
    return len(text) - text.count(" ")


class FastWordPiece:
    """Tokenises the texts that have no unknown word, for a tokenizer that `keeps_characters`."""

    def __init__(self, backend: tokenizers.Tokenizer, definition: str) -> None:
        self._backend = backend
        self._definition = definition
        self._texts_seen = 0

    def known_ids(self, texts: Sequence[str]) -> list[list[int] | None]:
        """Returns each text's ids, or None where the caller must tokenise it.

        That is so for a text that may have an unknown word, and for all until loading pays.
        """
        self._texts_seen += len(texts)
        if self._texts_seen < TEXTS_BEFORE_LOADING:
            return [None] * len(texts)
        flat_ids, offsets = self._tokenizer.tokenize(texts)
        spelled = np.diff(np.append(0, np.cumsum(self._subword_lengths(flat_ids)))[offsets])
        is_whole = spelled == list(map(_length, texts))
        ids, spans = flat_ids.tolist(), itertools.pairwise(offsets.tolist())
        return [
            ids[start:stop] if whole else None
            for (start, stop), whole in zip(spans, is_whole.tolist(), strict=True)
        ]

    @functools.cached_property
    def _tokenizer(self) -> model2vec_rs.Tokenizer:
        return model2vec_rs.Tokenizer.from_str(self._definition)

    @functools.cached_property
    def _lengths(self) -> np.ndarray:
        """Each subword's length, or 0 until it occurs, as most of a large vocabulary never do."""
        return np.zeros(self._tokenizer.vocab_size, np.int16)

    def _subword_lengths(self, ids: np.ndarray) -> np.ndarray:
        """Counts the characters that each of these tokens stands for."""
        for token in set(ids[self._lengths[ids] == 0].tolist()):
            subword = str(self._backend.id_to_token(token))
            self._lengths[token] = _length(subword.removeprefix(JOINER))
        return self._lengths[ids]
