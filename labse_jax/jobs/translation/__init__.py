"""The `translate` command."""
