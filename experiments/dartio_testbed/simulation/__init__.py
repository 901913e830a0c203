"""Runs scenarios in dartio-model: one, a batch, or a sweep."""
