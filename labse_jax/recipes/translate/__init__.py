"""Trains an encoder-decoder translation model."""
