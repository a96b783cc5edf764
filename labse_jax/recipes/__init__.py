"""Data, an objective and the loop, wired into stages."""
