"""Fits and measures the model of `filter`."""
