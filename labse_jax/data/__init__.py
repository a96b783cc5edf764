"""Vocabulary learning, shards and seqio tasks: the only home of TensorFlow."""
