"""Cleaning rules, language identification and the quality classifier. Works on strings."""
