"""Tokenizers, the repair of text that WordPiece would lose, and packing of token ids into rows."""
