"""Loss functions of plain arrays. They know nothing of models or batches."""
