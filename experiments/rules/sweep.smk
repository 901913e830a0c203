"""`snakemake sweep --configfile mine.yaml`: a sweep with a job for each point."""

from dartio_testbed.simulation import points, sweep_config
from dartio_testbed.errors import InputError, RunError
from dartio_testbed.scenario.loading import dump

try:
    SWEEP_CONFIG = sweep_config.find(workflow.config_settings.configfiles)
    # Each job on a cluster reads this file again, and need not check the other points' limits.
    OWN_SWEEP = SWEEP_CONFIG and sweep_config.read(
        SWEEP_CONFIG, check_limits=workflow.is_main_process
    )
except InputError as error:
    refuse(error)
except (RunError, OSError) as error:  # the model, asked what a point will cost
    refuse(error, status=1)

# Other rule files add theirs.
SWEEPS = [OWN_SWEEP] if OWN_SWEEP else []


def own_sweep(_wildcards):
    return OWN_SWEEP or refuse(f"there is no sweep to run; {sweep_config.NEEDED}")


def find_point(wildcards):
    return next(p for sweep in SWEEPS for p in sweep.points if p.file.stem == wildcards.name)


localrules:
    sweep,


rule point:
    input:
        # A platform's figures are part of the point's name, and no template plays a part.
        [file for file in MODEL if Path(file).suffix in ("", ".py")],
    output:
        str(points.KEPT / "{name,[0-9a-f]+}.json"),
    params:
        scenario=lambda wildcards: dump(find_point(wildcards).scenario),
        fidelity=lambda wildcards: find_point(wildcards).fidelity,
    message:
        "Simulating {output}"
    shell:
        "{sys.executable:q} -m dartio_testbed.workflow.sweep_jobs point"
        " {params.scenario:q} {params.fidelity:q} {output:q}"


rule sweep:
    input:
        TESTBED,
        lambda wildcards: own_sweep(wildcards).files,
    output:
        "results/sweep/sweep.csv",
        "results/sweep/report.html",
        directory("results/sweep/report-figures"),
    params:
        config=lambda _: str(SWEEP_CONFIG),
        # The table has the values as typed and in order, which the points' names do not show.
        as_typed=lambda wildcards: repr(own_sweep(wildcards).variations),
    shell:
        "{sys.executable:q} -m dartio_testbed.workflow.sweep_jobs collect {params.config:q} results/sweep"
