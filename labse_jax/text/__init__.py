"""File formats, language codes, tokenizers and packing."""
