"""Adds a language or a domain to a trained encoder, and leaves its other languages as they are.

The layers stay frozen, and only the embeddings of some subwords are trained:

1. `subword_choice` picks them: `new_subwords` to add, and `old_subwords` that the text overuses.
2. `text` writes shards in which each sentence has an anchor: the starting model's embedding of its
   translation.
3. `ngram_embeddings` builds the subwords from character n-grams, and initialises those by ridge
   regression on a `word_alignment`.
4. `recipe` trains each sentence towards its anchor, and `token_embeddings` writes the result into
   an ordinary embedding matrix.
"""
