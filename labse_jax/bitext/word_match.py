"""Reference-free quality estimation from the sentence cosine and greedy token matching.

The token matching is BERTScore's (Zhang et al., 2020), between a translation and its source:

    score = cosine / 2 + (precision + recall) / 4
            - 0.2 * copied_fraction - 0.05 * log(translation_tokens / 20)

Precision is the mean, over the translation's tokens, of the best cosine to a source token. Recall
is the same from the source's side.
"""

from collections.abc import Sequence

import numpy as np

from labse_jax.inference.text_embedder import TextEmbedder, counted
from labse_jax.inference.token_states import paired_states
from labse_jax.models.unit_vectors import unit_rows
from labse_jax.tasks.stages import Advance
from labse_jax.tokens.packing import Ids

# The layer and these weights were chosen on WMT20's development sets.
# The layer whose token embeddings are matched, as a fraction of the encoder's depth.
_LAYER_FRACTION = 5 / 6
_COPY_PENALTY = 0.2
_LENGTH_PENALTY = 0.05
# The length at which the length penalty is 0.
_USUAL_TOKENS = 20
# [CLS] and [SEP], which that length counts.
_SPECIAL_TOKENS = 2


def word_match(cosine: float, embeddings: Sequence[np.ndarray], ids: Sequence[Ids]) -> float:
    """Scores one translation by its sentence cosine and BERTScore-style token matching.

    Args:
        cosine: The cosine between the two sentence embeddings.
        embeddings: The source's and the translation's token embeddings, each [tokens, width],
            without special tokens.
        ids: The ids of those same tokens.
    """
    # A sentence's mean token embedding is mostly its language.
    source, translation = (unit_rows(tokens - tokens.mean(axis=0)) for tokens in embeddings)
    source_ids, translation_ids = ids
    cosines = source @ translation.T
    recall = cosines.max(axis=1).mean()

    # A token that was left untranslated would match perfectly, so it gets at most the median.
    best_cosines = cosines.max(axis=0)
    is_copied = np.isin(translation_ids, source_ids)
    median = 0 if is_copied.all() else np.median(best_cosines[~is_copied])
    precision = np.where(is_copied, best_cosines.clip(max=median), best_cosines).mean()

    copy_penalty = _COPY_PENALTY * is_copied.mean()
    length_penalty = _LENGTH_PENALTY * np.log((len(translation) + _SPECIAL_TOKENS) / _USUAL_TOKENS)
    return float((2 * cosine + precision + recall) / 4 - (copy_penalty + length_penalty))


def word_matches(
    embedder: TextEmbedder, pairs: Sequence[Sequence[str]], advance: Advance = lambda _: None
) -> np.ndarray:
    """Scores translations by sentence cosine and token matching, both from one forward pass.

    Args:
        embedder: The encoder.
        pairs: Each is a source and its translation.
        advance: Called with the number of pairs that have just been encoded.

    Returns:
        `word_match` of each pair, or 0 if a side is empty or mostly unknown to the tokenizer.
    """
    ids, faults = embedder.tokenised([text for pair in pairs for text in pair])
    embedder.warn(*counted(faults))
    id_pairs = list(zip(ids[0::2], ids[1::2], strict=True))
    has_unreadable_side = faults["unreadable"][0::2] | faults["unreadable"][1::2]
    layer = max(int(embedder.model.config.layers * _LAYER_FRACTION), 1)

    span = embedder.model.tokenizer.text_span
    scores = np.zeros(len(id_pairs), np.float32)
    encoded = paired_states(embedder, id_pairs, layer, advance)
    for index, (sentence_embeddings, token_embeddings) in enumerate(encoded):
        has_empty_side = not all(side[span] for side in id_pairs[index])
        if has_empty_side or has_unreadable_side[index]:
            continue
        source, translation = unit_rows(embedder.checked(sentence_embeddings))
        scores[index] = word_match(
            np.vecdot(source, translation),
            [side[span] for side in token_embeddings],
            [side[span] for side in id_pairs[index]],
        )
    return scores
