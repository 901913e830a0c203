"""What `snakemake paper` runs, and how it judges the results. See docs/results/papers.md."""
