"""The commands that Snakemake's rules and compose.yaml run. Users do not type them."""
