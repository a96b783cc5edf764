"""Finds, reads, writes and edits stored models. An encoder is a sentence-transformers folder."""
