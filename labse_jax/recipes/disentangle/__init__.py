"""Trains a meaning head: an affine map that removes the language from a frozen encoder's output."""
