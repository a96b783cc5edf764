"""One module for each family of encoders: its Hugging Face config and the names of its tensors."""
