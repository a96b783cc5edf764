"""A model and a loss for each task."""
