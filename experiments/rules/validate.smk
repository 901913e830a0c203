"""`snakemake validate`: the model against the runtime."""

import sys

VALIDATION = "results/validation"
VALIDATION_JOB = [sys.executable, "-m", "dartio_testbed.workflow.validation_jobs"]
VALIDATION_CASES = ["scenarios/validation/base.yaml", "scenarios/validation/cases.yaml"]


rule calibrate:
    input:
        RUNTIME,
    output:
        f"{VALIDATION}/platform.yaml",
    threads: workflow.cores
    shell:
        "dartio calibrate -o {output}"


rule validation_measure:
    input:
        RUNTIME,
        VALIDATION_CASES,
    output:
        directory(f"{VALIDATION}/measured"),
    threads: workflow.cores
    shell:
        "{VALIDATION_JOB:q} measure {VALIDATION}"


rule validation_predict:
    input:
        MODEL,
        VALIDATION_CASES,
        platform=rules.calibrate.output[0],
    output:
        directory(f"{VALIDATION}/predicted"),
    shell:
        "{VALIDATION_JOB:q} predict {input.platform} {VALIDATION}"


rule validation_tune:
    input:
        RUNTIME,
        MODEL,
        "scenarios/validation/tuning.yaml",
        platform=rules.calibrate.output[0],
    output:
        directory(f"{VALIDATION}/tuning"),
    threads: workflow.cores
    shell:
        "{VALIDATION_JOB:q} try-tuned {input.platform} {output} >/dev/null"


rule validation_report:
    input:
        ANALYSIS,
        rules.validation_measure.output,
        rules.validation_predict.output,
        rules.validation_tune.output,
    output:
        multiext(f"{VALIDATION}/validation", ".md", ".csv", ".png", ".svg"),
    shell:
        "{VALIDATION_JOB:q} tabulate {VALIDATION}"


rule validate:
    """A job of its own, because Snakemake removes the files of one that fails."""
    input:
        rules.validation_report.output,
    shell:
        "{VALIDATION_JOB:q} judge {VALIDATION}"
