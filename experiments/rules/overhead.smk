"""The main job: GTC on this machine, staged, direct and predicted, and on 1024 nodes of Jaguar."""

from dartio_testbed.emulation.calibrate import to_calibrated
from dartio_testbed.scenario.loading import load


rule calibrate_quickly:
    """Runs of its own, so that the model takes nothing from the run it is compared with."""
    input:
        RUNTIME,
    output:
        "results/this-machine.yaml",
    threads: workflow.cores
    shell:
        "dartio calibrate --rounds 1 -o {output} >/dev/null"


rule emulate:
    input:
        RUNTIME,
        scenario="scenarios/{name}.yaml",
    output:
        directory("results/{name}/measured"),
    # Anything running beside a measurement would disturb it.
    threads: workflow.cores
    shell:
        "dartio emulate {input.scenario:q} -o {output:q}"


rule emulate_direct:
    """The same job on the same storage, with ranks that write their own files."""
    input:
        RUNTIME,
        scenario="scenarios/{name}.yaml",
    output:
        directory("results/{name}/direct"),
    threads: workflow.cores
    shell:
        "dartio emulate {input.scenario:q} -o {output:q} --set staging.placement=none"


rule simulate:
    input:
        MODEL,
        scenario="scenarios/{name}.yaml",
    output:
        directory("results/{name}/simulated"),
    shell:
        "dartio simulate {input.scenario:q} -o {output:q}"


rule simulate_this_machine:
    input:
        MODEL,
        scenario="scenarios/{name}.yaml",
        platform=rules.calibrate_quickly.output[0],
    output:
        directory("results/{name}/predicted"),
    params:
        changes=lambda wildcards, input: [
            f"--set={change}" for change in to_calibrated(Path(input.platform), load(input.scenario))
        ],
    shell:
        "dartio simulate {input.scenario:q} -o {output:q} {params.changes:q}"


rule overhead_report:
    input:
        ANALYSIS,
        runs=[
            "results/gtc-laptop/measured",
            "results/gtc-laptop/direct",
            "results/gtc-laptop/predicted",
            "results/gtc-1024/simulated",
        ],
    output:
        "results/report.html",
    shell:
        "dartio report {input.runs} -o {output} >/dev/null"
