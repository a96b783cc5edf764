"""Benchmarks. Each takes an encoder as a callable."""
