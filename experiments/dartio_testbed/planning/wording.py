"""A plan in words and tables, the same for the terminal and the page."""

from collections.abc import Iterator, Sequence

from dartio_analysis.grouping import grouped
from dartio_analysis.tradeoffs import Finding
from dartio_analysis.units import (
    counted,
    exact_size,
    rounded_number,
    rounded_percent,
    rounded_seconds,
    rounded_size,
)

from ..scenario.schema import Scenario
from ..simulation.findings import cautions
from ..tuning.advice import deployment_notes, server_flags
from ..tuning.grid import burst_bytes
from .alternatives import NAMES, why_not_local, why_not_spread
from .assumptions import long_time
from .options import MARGIN, Option
from .plan import Plan, WhatIf, ranked

CAUSES = {"output": "Output", "failures": "Lost work, restarts", "staging": "Staging nodes"}

_CLOSE_PCT = 0.5


def verdict(plan: Plan) -> str:
    winner = plan.winner
    way = {
        "none": "Direct writes win: do not stage,",
        "local": "Local servers win: run one on each compute node,",
        "spread": f"Staging nodes win: add {winner.servers:,},",
    }[winner.placement]
    return f"{way} and checkpoint every {long_time(winner.interval_s)}."


def lead(plan: Plan) -> Iterator[str]:
    winner, *others = ranked(plan.options)
    rivals = " and ".join(_behind(option, winner) for option in others)
    yield (
        f"Expect {rounded_number(winner.node_hours)} node-hours, of which "
        f"{rounded_number(winner.ideal_node_hours)} are computation. "
        + (f"At their own best, {rivals}." if others else "")
    ).strip()
    if others and _over_pct(others[0], winner) < _CLOSE_PCT:
        yield "That is a close call, so take what is easier to run, or try both in a short job."
    failures, workload = plan.scenario.failures, plan.scenario.workload
    if failures and len(workload.outputs) > 1 and not (failures.checkpoint or workload.restart):
        yield (
            f"It takes {plan.scenario.checkpoint.name} for the checkpoint. "
            "If a restart reads another output, name that in failures.checkpoint."
        )
    if not failures:
        yield (
            "The scenario has no failures, so its own interval is kept and no work is lost. "
            "To have the interval chosen, add --set failures.mtbf=24h or your own figure."
        )
    elif any(o.scenario.checkpoint.every == o.scenario.workload.steps for o in plan.options):
        yield (
            "An interval is as long as the whole run, and a longer one may be better. "
            "Give the campaign's length, as in --set workload.duration=24h."
        )


def alternatives_table(plan: Plan) -> list[list[str]]:
    """A heading row, and then a row for each figure."""
    columns = [_figures(option) for option in plan.options]
    rows = [[label, *(column[label] for column in columns)] for label in columns[0]]
    return [["", *(NAMES[option.placement].capitalize() for option in plan.options)], *rows]


def sensitivity_table(plan: Plan) -> list[list[str]]:
    by_figure = grouped(plan.what_ifs, lambda what_if: what_if.assumption)
    rows = [
        [f"{figure.label}, {figure.value_text}", *(_outcome(w.options) for w in what_ifs)]
        for figure, what_ifs in by_figure.items()
    ]
    return [["Assumed", "Halved", "Doubled"], *rows]


def findings(plan: Plan) -> list[Finding]:
    return [
        Finding("How sure it is", [*_robustness(plan), *_margins(plan.winner)]),
        _how_to_run(plan.winner),
        Finding("How it was found", [*_method(plan), *cautions(plan.winner.scenario)]),
    ]


def _over_pct(option: Option, winner: Option) -> float:
    return 100 * (option.node_hours / winner.node_hours - 1)


def _behind(option: Option, winner: Option) -> str:
    return f"{NAMES[option.placement]} take {rounded_percent(_over_pct(option, winner))} more"


def _figures(option: Option) -> dict[str, str]:
    summary, scenario = option.summary, option.scenario
    node_bytes = scenario.staging.client_buffer * scenario.clients_on_a_node
    return {
        "Servers": f"{option.servers:,}",
        "Checkpoint every": long_time(option.interval_s),
        "Buffers on a compute node": rounded_size(node_bytes if option.servers else 0),
        "Steady slowdown": rounded_percent(summary.steady_slowdown_pct or 0),
        "With the last drain": rounded_percent(summary.slowdown_pct or 0),
        "Commit lag": "grows"
        if option.backlog_grows
        else rounded_seconds(summary.commit_lag_max_s),
        "Recovery and read": rounded_seconds(option.cycle.restart_s),
        "Goodput": rounded_percent(100 * option.goodput),
        "Node-hours": rounded_number(option.node_hours),
        "  for computation": rounded_number(option.ideal_node_hours),
        **{
            f"  for {CAUSES[cause].lower()}": rounded_number(round(hours, 3))
            for cause, hours in option.extra_node_hours.items()
        },
    }


def _outcome(options: Sequence[Option]) -> str:
    winner = ranked(options)[0]
    name = counted(winner.servers, "staging node") if winner.scenario.staging_nodes else None
    return (
        f"{name or NAMES[winner.placement]}, {long_time(winner.interval_s)}, "
        f"{rounded_number(winner.node_hours)}"
    )


def _robustness(plan: Plan) -> Iterator[str]:
    def change(what_if: WhatIf) -> str:
        return f"{what_if.assumption.key} is {'halved' if what_if.factor < 1 else 'doubled'}"

    if not plan.what_ifs:
        return
    by_winner = grouped(plan.what_ifs, lambda what_if: ranked(what_if.options)[0].placement)
    upsets = {key: cases for key, cases in by_winner.items() if key != plan.winner.placement}
    hours = [ranked(what_if.options)[0].node_hours for what_if in plan.what_ifs]
    figures = counted(len({what_if.assumption for what_if in plan.what_ifs}), "assumed figure")
    yield (
        f"With each of {figures} halved and doubled in turn, the best plan takes "
        f"{rounded_number(min(hours))} to {rounded_number(max(hours))} node-hours"
        + ("." if upsets else f", and {NAMES[plan.winner.placement]} always win.")
    )
    for placement, cases in upsets.items():
        yield f"{NAMES[placement].capitalize()} win if {', or if '.join(map(change, cases))}."


def _margins(winner: Option) -> Iterator[str]:
    if winner.headroom is None:
        return
    if winner.backlog_grows:
        yield "Output comes faster than it can be stored, so the storage sets the pace."
    elif winner.headroom < MARGIN:
        yield "It has no margin: a checkpoint may still be draining when the next one is due."
    else:
        yield (
            f"Draining may take {rounded_number(winner.headroom)} times as long as in the model, "
            "and still end before the next checkpoint."
        )
    node_bytes = winner.scenario.staging.client_buffer * winner.scenario.clients_on_a_node
    yield (
        f"The program must leave {rounded_size(node_bytes)} of each node's memory for buffers. "
        "If it cannot, set platform.spare_memory to what it leaves, and plan again."
    )
    if (client_bytes := winner.scenario.staging.client_buffer) < burst_bytes(winner.scenario):
        yield (
            f"A client buffer of {exact_size(client_bytes)} holds only part of a checkpoint, so "
            "the ranks wait for the rest."
        )


def _how_to_run(winner: Option) -> Finding:
    scenario, staging = winner.scenario, winner.scenario.staging
    checkpoint = scenario.checkpoint
    notes = [f"Have the program write {checkpoint.name} every {counted(checkpoint.every, 'step')}."]
    size = f"--nodes={scenario.nodes} --ntasks-per-node={scenario.clients_on_a_node}"
    if staging.is_direct:
        job = f"srun {size} --ntasks={scenario.clients} ./program"
    else:
        notes += deployment_notes(scenario)
        options = f"DARTIO_BUFFER={exact_size(staging.client_buffer).replace(' ', '')}"
        options += " DARTIO_ACK=staged" * (staging.ack == "staged")
        servers = "per-node" if staging.is_local else f'{staging.servers} --listen "$INTERFACE"'
        lines = [
            f"{options} sbatch {size}",
            f"dartio-job --servers {servers} {_destination_flags(scenario)}",
            server_flags(scenario),
            f"-- --ntasks={scenario.clients} ./program",
        ]
        job = " \\\n        ".join(lines)
    return Finding("How to run it", notes, verbatim={"Under Slurm:": job})


def _destination_flags(scenario: Scenario) -> str:
    if scenario.platform.route:
        return '--to "$RECEIVER_CONTACT" --routes "$ROUTE_MAP"'
    if scenario.platform.uplink_latency:
        return '--to "$RECEIVER_CONTACT"'
    # --keep prunes every series, and only a checkpoint's old steps are known to be of no use.
    only_checkpoints = scenario.failures and len(scenario.workload.outputs) == 1
    return '--dir "$DIR" --keep 2' if only_checkpoints else '--dir "$DIR"'


def _method(plan: Plan) -> Iterator[str]:
    def scale(option: Option) -> str:
        if option.is_replica:
            return f"on a replica of {counted(option.summary.clients, 'client')}"
        return f"at full size ({option.summary.fidelity} fidelity)"

    scales = "; ".join(
        f"{', '.join(NAMES[option.placement] for option in options)} {how}"
        for how, options in grouped(plan.options, scale).items()
    )
    yield (
        f"The model ran {counted(plan.runs, 'time')}. The search and the changed assumptions use "
        f"short runs of a few nodes. The table is from whole runs: {scales}."
    )
    scenario = plan.scenario
    for name, reason in (("local", why_not_local(scenario)), ("spread", why_not_spread(scenario))):
        if reason:
            yield f"{NAMES[name].capitalize()} are left out, because {reason}."
    if why_not_local(scenario) and not scenario.platform.destination.is_reachable:
        uplinks = counted(plan.options[0].scenario.staging.servers, "uplink")
        yield f"Direct writes share the scenario's {uplinks}, and pay for no node."
    if scenario.staging.operators:
        yield "Direct writes run none of the scenario's operators."
