"""Training objectives: each joins a model and a loss for one task.

All implement `labse_jax.training.interfaces.Objective`. `labse_jax.tokens.packing` explains the
packed batches that most of them take, with their rows, slots and groups.
"""
