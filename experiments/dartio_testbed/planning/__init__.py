"""`dartio plan`: whether to stage, where, and how often to checkpoint."""
