"""The commands `corpus clean`, `corpus classifier` and `corpus stats`."""
