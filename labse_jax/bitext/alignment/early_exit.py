"""Aligns two long documents without their sentence embeddings, which would take every layer.

Mean-pooled states of a low layer take their place. Those align as well, provided that the encoder
knows both languages and the documents translate each other, which the first pass shows.
"""

from collections.abc import Sequence

import numpy as np

from labse_jax.bitext.alignment.first_pass import align_first_pass
from labse_jax.bitext.alignment.groups import AlignedGroup, EmbeddedDocument
from labse_jax.bitext.alignment.relatedness import order_matters
from labse_jax.bitext.alignment.similarity import run_embedding
from labse_jax.inference.text_embedder import TextEmbedder
from labse_jax.models.unit_vectors import unit_rows

# A shorter document costs little at full depth, and its mean state says little of its language.
# Set by judgement.
MIN_SENTENCES = 64
# The fraction of one document's characters that the first pass must pair. With LaBSE, unrelated
# texts reached 0.32 and NTREX's weak languages 0.57. Freely translated novels, which lose half a
# point of F1 by an early exit, had 0.63 to 0.88.
_MIN_PAIRED_FRACTION = 0.85
# How many pairs get their exact cosine. The mean of so many is off by about 0.015.
_SAMPLED_PAIRS = 32


def reliable_first_pass(
    source: EmbeddedDocument, target: EmbeddedDocument
) -> list[AlignedGroup] | None:
    """Runs the first pass on mean-pooled states, and returns None if they need the full depth."""
    groups = align_first_pass(source, target)
    pairs = [group for group in groups if group.is_pair]
    paired_sources = [index for pair in pairs for index in pair.source]
    paired_targets = [index for pair in pairs for index in pair.target]
    paired_fraction = max(
        source.lengths[paired_sources].sum() / source.lengths.sum(),
        target.lengths[paired_targets].sum() / target.lengths.sum(),
    )
    if paired_fraction >= _MIN_PAIRED_FRACTION and order_matters(source, target, groups):
        return groups
    return None


def with_estimated_cosines(
    source: EmbeddedDocument,
    target: EmbeddedDocument,
    groups: Sequence[AlignedGroup],
    embedder: TextEmbedder,
) -> list[AlignedGroup]:
    """Puts the cosines of mean-pooled states on the scale of the sentence embeddings' cosines.

    An evenly spaced sample of pairs is encoded at full depth. The linear map that gives the
    sample's cosines their exact mean and standard deviation is then applied to all.
    """
    pairs = [group for group in groups if group.is_pair]
    if not pairs:
        return list(groups)
    sample = [
        pairs[at] for at in np.unique(np.linspace(0, len(pairs) - 1, _SAMPLED_PAIRS, dtype=int))
    ]
    runs = [(source, pair.source) for pair in sample] + [(target, pair.target) for pair in sample]
    source_vectors, target_vectors = np.split(_embed_runs(runs, embedder), 2)
    exact = np.vecdot(source_vectors, target_vectors)
    early = np.array([pair.cosine for pair in sample])

    slope = exact.std() / max(early.std(), 1e-3)
    cosines = np.array([group.cosine for group in groups])
    estimates = (exact.mean() + slope * (cosines - early.mean())).clip(0, 1).tolist()
    return [group._replace(cosine=x) for group, x in zip(groups, estimates, strict=True)]


def _embed_runs(
    runs: Sequence[tuple[EmbeddedDocument, range]], embedder: TextEmbedder
) -> np.ndarray:
    """Embeds runs of sentences at full depth, giving [runs, dimension] unit vectors."""
    vectors, _ = embedder.embed([document.texts[at] for document, run in runs for at in run])
    by_run = np.split(unit_rows(vectors), np.cumsum([len(run) for _, run in runs])[:-1])
    lengths = [document.lengths[run] for document, run in runs]
    return np.stack(list(map(run_embedding, by_run, lengths)))
