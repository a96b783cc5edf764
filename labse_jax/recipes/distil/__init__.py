"""Distils an encoder into a static student, whose sentence embedding is a mean of token embeddings.

`text` reads the training text, and has the teacher encode some of it. From that,
`inference.token_features` derives a vector for every token. `recipe` learns a projection of those
vectors, and a correction for each token that occurs, on the `batches`. `evaluation` compares the
two models.
"""
