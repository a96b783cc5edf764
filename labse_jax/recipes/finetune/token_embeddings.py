"""The embeddings of the subwords that fine-tuning trains, as the objective parameterises them.

A trained subword's embedding is

    affine_map(retention * old embedding + (1 - retention / 2) * sum(n-grams) / sqrt(their number))

where the n-gram embeddings and the one affine map are learnt. The retention is near 1 in a language
that the starting model knows, and near 0 in one whose old embeddings would only mislead.
"""

import logging
from collections.abc import Iterator

import numpy as np

from labse_jax.data.shards import read_shard
from labse_jax.models.encoder import Params
from labse_jax.objectives.adaptation import mapped
from labse_jax.recipes.finetune.ngram_embeddings import SubwordNgrams
from labse_jax.recipes.finetune.text import OTHER_SEGMENTATION, FinetuneText, round_robin_examples

# A subword's languages are estimated from this many shards of each pair. Set by judgement.
_COUNTED_SHARDS = 4

log = logging.getLogger(__name__)


class TrainedEmbeddings:
    """Converts between `text.model`'s embedding matrix and the parameters of the objective.

    That matrix is as large as the model, so it is edited in place, and never copied.

    Attributes:
        ngrams: The character n-grams of the trained subwords, the new ones first.
    """

    def __init__(self, text: FinetuneText) -> None:
        """Scales each trained subword's row of the embedding matrix by its retention, in place."""
        self._text = text
        choice = text.choice
        new_ids = range(text.start.model.tokenizer.size, text.model.tokenizer.size)
        self._token_ids = np.array([*new_ids, *choice.retrained], int)
        old_subwords = [text.start.vocabulary.spellings[token] for token in choice.retrained]
        self.ngrams = SubwordNgrams(choice.added + old_subwords)
        retention = _estimate_retention(text)[self._token_ids].astype(np.float32)
        self._ngram_weights = 1 - retention / 2
        self._matrix = text.model.params["table"]
        self._matrix[self._token_ids] *= retention[:, None]

    def frozen_params(self) -> Params:
        """Returns the arrays from which the objective computes token embeddings, by its names.

        Returns:
            `table`, the [vocab_size, width] embedding matrix. `places`, [vocab_size]: each token's
            index among the trained subwords, or -1. `spellings`: each trained subword's n-gram
            ids. `novelty`: the weight of each one's n-grams, and a final 0 for the index -1.
        """
        trained_index = np.full(len(self._matrix), -1, np.int32)
        trained_index[self._token_ids] = np.arange(len(self._token_ids))
        return {
            "table": self._matrix,
            "places": trained_index,
            "spellings": self.ngrams.ids,
            "novelty": np.append(self._ngram_weights, np.float32(0)),
        }

    def fit_ngram_embeddings(self, length: int) -> np.ndarray:
        """Initialises the n-gram embeddings by ridge regression on the pairs, cut to `length`."""
        log.info("Fitting the subwords to their translations")
        return self.ngrams.fit_embeddings(self._token_pairs(length), self._matrix, self._token_ids)

    def write_to_matrix(self, ngram_embeddings: np.ndarray, affine_map: Params) -> None:
        """Computes the trained subwords' final embeddings, and writes them into the matrix."""
        learnt = self._ngram_weights[:, None] * self.ngrams.compose(ngram_embeddings)
        self._matrix[self._token_ids] = mapped(self._matrix[self._token_ids] + learnt, affine_map)

    def _token_pairs(self, length: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yields each pair's source and target ids, once for each of the target's segmentations."""
        for columns, row in round_robin_examples(self._text.pairs):
            source = columns["source"][row][:length]
            for segmentation in ("target", OTHER_SEGMENTATION):
                yield source, columns[segmentation][row][:length]


def _estimate_retention(text: FinetuneText) -> np.ndarray:
    """Returns [vocab_size]: the share of its old embedding that each token would keep if trained.

    It is the mean of the squared familiarity of the languages that use the token, weighted by
    their counts of it. One further count has the mean of all languages, for unseen tokens.
    """
    vocab_size = text.model.tokenizer.size
    retentions = [text.choice.familiarity[group.name] ** 2 for group in text.pairs]
    weighted_sums = np.full(vocab_size, np.mean(retentions))
    total_counts = np.ones(vocab_size)
    for group, retention in zip(text.pairs, retentions, strict=True):
        for path, _ in group.shards("train")[:_COUNTED_SHARDS]:
            counts = np.bincount(read_shard(path)["target"].values, minlength=vocab_size)
            weighted_sums += retention * counts
            total_counts += counts
    return weighted_sums / total_counts
