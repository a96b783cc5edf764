"""Defaults that the command line shows without loading JAX."""

THRESHOLDS = {"absolute": 0.6, "distance": 0.04, "ratio": 1.06}
NEIGHBOURS = 4
PROBES = 48
