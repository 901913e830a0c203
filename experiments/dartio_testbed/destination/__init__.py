"""Reads what the daemons have stored, for `dartio ls`, `verify` and `query`."""
