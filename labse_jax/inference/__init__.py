"""Runs trained models: sentence embeddings, token states, translation and its likelihood."""
