"""The `vocab` commands."""
