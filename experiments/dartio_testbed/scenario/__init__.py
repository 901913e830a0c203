"""What a scenario holds, and how it is read from YAML and the command line."""
