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


rule slow_storage:
    """The benchmark's library, and a control file that has it add 10 ms to every call."""
    input:
        sources=[f"experiments/benchmarks/slow_fs/{name}.c" for name in ("aio", "slow_fs", "wrappers")],
    output:
        directory(f"{VALIDATION}/slow-storage"),
    params:
        python=sys.executable,
        control="import sys, pathlib, slow_fs; place = pathlib.Path(sys.argv[1]); "
        "slow_fs.SlowFileSystem(place / 'slow_fs.so', place, place / 'control', delay_ms=10)",
    shell:
        "mkdir -p {output} && cc -O2 -D_GNU_SOURCE -shared -fPIC -fvisibility=hidden"
        " {input.sources} -o {output}/slow_fs.so -pthread -ldl"
        " && PYTHONPATH=experiments/benchmarks {params.python:q} -c {params.control:q} {output}"


rule calibrate_slow_storage:
    input:
        RUNTIME,
        rules.slow_storage.output,
    output:
        f"{VALIDATION}/slow-platform.yaml",
    threads: workflow.cores
    shell:
        "{VALIDATION_JOB:q} calibrate-slow-storage {VALIDATION} {output}"


rule validation_kill:
    input:
        RUNTIME,
        MODEL,
        "scenarios/validation/kills.yaml",
        platform=rules.calibrate.output[0],
    output:
        directory(f"{VALIDATION}/kills"),
    threads: workflow.cores
    shell:
        "{VALIDATION_JOB:q} kill {input.platform} {output}"


rule validation_measure:
    input:
        RUNTIME,
        rules.slow_storage.output,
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
        slow_platform=rules.calibrate_slow_storage.output[0],
    output:
        directory(f"{VALIDATION}/predicted"),
    shell:
        "{VALIDATION_JOB:q} predict {input.platform} {input.slow_platform} {VALIDATION}"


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
        rules.validation_kill.output,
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


rule validation_page:
    """Puts this machine's tables into the manual, whether or not they meet the bounds."""
    input:
        rules.validation_report.output,
    shell:
        "{VALIDATION_JOB:q} update-page {VALIDATION} docs/results/validation.md"
