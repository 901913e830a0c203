"""`snakemake plan --configfile mine.yaml`: how to checkpoint a user's campaign."""

from dartio_testbed.errors import InputError
from dartio_testbed.planning import plan_config

try:
    OWN_PLAN = plan_config.read(workflow.config_settings.configfiles)
except InputError as error:
    refuse(error)


def own_plan():
    return OWN_PLAN or refuse(f"there is no campaign to plan; {plan_config.NEEDED}")


rule plan:
    input:
        MODEL,
    output:
        directory("results/plan"),
    params:
        arguments=lambda _: own_plan().arguments,
        scenario=lambda _: own_plan().scenario_yaml,
    threads: workflow.cores
    shell:
        "{sys.executable:q} -m dartio_testbed plan -o {output:q} {params.arguments:q}"
