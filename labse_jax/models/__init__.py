"""The neural networks, as Flax modules: sentence encoders and a translation Transformer.

An array's name may end in its axes, one letter each, as in `x_GRLD`. Batches are packed, several
sentences to a row (see `labse_jax.tokens.packing`).

    G  groups: the data-parallel shards of a batch
    R  rows of one group
    L  tokens in a row
    Q  tokens in a row, as attention queries
    S  slots: the sentences of one group
    T  tokens, with all leading axes flattened
    D  model width
    H  attention heads
    K  width of one head
    I  inputs of a dense layer
    O  outputs of a dense layer
    V  vocabulary
"""
