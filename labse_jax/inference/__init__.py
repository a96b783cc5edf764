"""Model folders and the sentence encoder."""
