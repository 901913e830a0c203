"""Runs scenarios on the real runtime, and calibrates a platform from such runs."""
