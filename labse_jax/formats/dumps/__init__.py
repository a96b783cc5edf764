"""Reads documents from web archives, Wikipedia dumps and other large text, skipping damage."""
