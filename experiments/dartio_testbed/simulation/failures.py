"""From a run in which nothing fails to what is expected under the scenario's failures."""

from dartio_analysis.goodput import Cycle
from dartio_analysis.summary import Summary
from dartio_analysis.units import NS_PER_S

from ..scenario.schema import Scenario


def with_goodput(summary: Summary, scenario: Scenario) -> Summary:
    if not scenario.failures:
        return summary
    goodput = cycle_of(summary, scenario).goodput(scenario.mtbf_s)
    wall_s = summary.baseline_s / goodput + last_drain_s(summary, scenario)
    node_hours = scenario.nodes * wall_s / 3600
    return summary.model_copy(
        update={"goodput_pct": 100 * goodput, "expected_node_hours": node_hours}
    )


def cycle_of(summary: Summary, scenario: Scenario) -> Cycle:
    """The run's mean checkpoint interval."""
    assert summary.steady_slowdown_pct is not None
    workload, every = scenario.workload, scenario.checkpoint.every
    # The time lost is divided by bytes and not by steps, so that it does not matter how many
    # steps follow the last checkpoint. An empty file counts as one byte.
    in_an_interval = sum((output.size + 1) * every / output.every for output in workload.outputs)
    in_the_run = workload.bytes_per_client + workload.files_per_client
    lost_s = summary.baseline_s * max(0, summary.steady_slowdown_pct) / 100
    was_read = workload.restart == scenario.checkpoint.name
    return Cycle(
        work_s=summary.baseline_s * every / workload.steps,
        lost_s=lost_s * in_an_interval / in_the_run,
        commit_lag_s=_commit_lag_s(summary, scenario),
        restart_s=scenario.recovery_s + (summary.restart_max_s if was_read else read_s(scenario)),
    )


def last_drain_s(summary: Summary, scenario: Scenario) -> float:
    """For how long the nodes are held after the last step."""
    if scenario.failures:
        return likely_last_drain_s(scenario, _commit_lag_s(summary, scenario))
    assert summary.slowdown_pct is not None and summary.steady_slowdown_pct is not None
    return summary.baseline_s * max(0, summary.slowdown_pct - summary.steady_slowdown_pct) / 100


def likely_last_drain_s(scenario: Scenario, commit_lag_s: float) -> float:
    """A campaign with failures ends with a checkpoint, whether or not its interval divides it."""
    workload = scenario.workload
    steps_after = 0 if scenario.failures else workload.steps % scenario.checkpoint.every
    step_s = (workload.compute + scenario.communicate_ns) / NS_PER_S
    return max(0, commit_lag_s - steps_after * step_s)


def _commit_lag_s(summary: Summary, scenario: Scenario) -> float:
    """A direct write's commit is part of the time for which the rank is blocked."""
    return 0 if scenario.staging.is_direct else summary.commit_lag_max_s


def read_s(scenario: Scenario) -> float:
    """The time in which all clients read the checkpoint back, at the narrowest link's rate."""
    workload = scenario.workload.model_copy(update={"restart": scenario.checkpoint.name})
    restarting = scenario.model_copy(update={"workload": workload})
    return restarting.least_restart_s(scenario.staging.servers)
