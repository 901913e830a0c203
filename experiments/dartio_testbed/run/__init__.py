"""`dartio run`: a local server around any program."""
