"""Benchmarks: each module reads its data set, and scores an encoder, given as a callable."""
