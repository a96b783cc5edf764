"""Neighbour search over arrays."""
