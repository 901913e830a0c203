"""Run with ./run, or with `snakemake` once .venv is active."""


include: "experiments/rules/common.smk"
include: "experiments/rules/overhead.smk"
include: "experiments/rules/benchmark.smk"
include: "experiments/rules/validate.smk"
include: "experiments/rules/paper.smk"
include: "experiments/rules/plan.smk"


rule all:
    default_target: True
    input:
        "results/report.html",
