"""Monotone sentence alignment of two documents that translate each other.

An alignment is a sequence of groups. A group (a "bead" in Gale and Church, 1993) is a run of source
sentences with the run of target sentences that translates it, and its shape is the two counts, such
as 2-1. A sentence without a translation is a group of shape 1-0 or 0-1.

There are five passes, each over fewer candidates than the one before:

1. `first_pass` finds an approximate path by coarse-to-fine dynamic programming over sentence
   vectors and Gale-Church lengths.
2. `sections` lists the candidate groups near that path, which form a `lattice`. A conditional
   random field (`crf`) scores them by `sentence_features`, and the forward-backward algorithm gives
   each group's marginal probability.
3. A second field rescores the groups that are still plausible, with `context_features` as well.
4. A third adds `token_features` for the uncertain groups. Those come from `token_links`, a word
   alignment at a low layer of the encoder.
5. Where doubt remains, `token_encoder` goes on to the middle layer for a fourth field. The Viterbi
   algorithm then picks the path of the most probable groups.

The sentence vectors are the encoder's embeddings, or with `early_exit` the low layer's mean states.

Around the aligner, `documents` decides which documents of two folders to align, `relatedness` tests
whether two documents are translations at all, and `untranslated` finds text that was only copied.
"""

from labse_jax.bitext.alignment.crf import aligned_groups
from labse_jax.bitext.alignment.groups import AlignedGroup, EmbeddedDocument

__all__ = ["AlignedGroup", "EmbeddedDocument", "aligned_groups"]
