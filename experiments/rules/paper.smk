"""`snakemake paper`: the published experiments, and the studies at 100,000 nodes."""

from paper import catalog
from paper.experiment import MEASUREMENTS


include: "sweep.smk"


SWEEPS += catalog.sweeps()

PAPER = Path(catalog.__file__).parent
PAPER_CODE = [*PAPER.glob("*.py"), *PAPER.glob("*.jinja"), *TESTBED]
CONTENDERS = PAPER.parent / "benchmarks"
# --config only=overlap,gtc-1024
ONLY = str(config.get("only") or "")


def paper_evidence(_wildcards):
    try:
        return [file for experiment in catalog.chosen(ONLY) for file in experiment.evidence.files]
    except InputError as error:
        refuse(error)


localrules:
    paper,
    paper_report,
    paper_measurement,
    headline,


rule paper:
    input:
        "results/paper/report.html",
        [] if ONLY else "results/paper/headline.svg",
        rules.sweep.output if OWN_SWEEP else [],


rule paper_report:
    input:
        PAPER_CODE,
        paper_evidence,
        OWN_SWEEP.files if OWN_SWEEP else [],
    output:
        "results/paper/report.html",
        "results/paper/verdicts.md",
        "results/paper/runs.csv",
        directory("results/paper/report-figures"),
    params:
        only=lambda _: ONLY,
        config=lambda _: str(SWEEP_CONFIG or ""),
        as_typed=lambda _: repr(OWN_SWEEP and OWN_SWEEP.variations),
    shell:
        "{sys.executable:q} -m paper judge results/paper"
        " --only={params.only:q} --config={params.config:q}"


rule paper_measurement:
    input:
        [find_program(f"dartio-{name}") for name in ("server", "workload")],
        PAPER / "measure.py",
        CONTENDERS / "harness.py",
        CONTENDERS / "trials.py",
        list(CONTENDERS.glob("contenders/*")),
    output:
        str(MEASUREMENTS / "{name}.csv"),
    # Anything running beside a measurement would disturb it.
    threads: workflow.cores
    shell:
        "PYTHONPATH={CONTENDERS:q} {sys.executable:q} -m paper.measure measure"
        " {wildcards.name:q} {output:q}"


rule headline:
    input:
        PAPER_CODE,
        PAPER / "scenarios" / "xgc-campaign.yaml",
        find_program("dartio-model"),
    output:
        image="results/paper/headline.svg",
        table="results/paper/headline.csv",
    shell:
        "{sys.executable:q} -m paper draw-headline {output.image:q}"
