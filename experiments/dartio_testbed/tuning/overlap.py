"""What it takes to hide the I/O: how large a client buffer, and how long a compute phase."""

from bisect import bisect_left
from dataclasses import dataclass

from dartio_analysis.units import NS_PER_S

from .bounds import busiest_links, bytes_per_step
from .grid import COMPUTE, burst_bytes, client_buffers, round_up, with_staging, with_workload
from .trials import Trial, Trials

COMPUTE_RESOLUTION = 0.02

LEAST_COMPUTE_NS, MOST_COMPUTE_NS = 10**3, 86400 * NS_PER_S


@dataclass(frozen=True)
class Overlap:
    by_client_buffer: list[Trial]  # whether or not the nodes have the memory
    least_buffer: Trial | None
    shortest_compute: Trial | None  # with a client buffer that is large enough


def find_overlap(trial: Trial, trials: Trials) -> Overlap:
    """Changes one thing at a time in the configuration of `trial`."""
    scenario, own_bytes = trial.scenario, trial.scenario.staging.client_buffer
    sizes = sorted({own_bytes, *client_buffers(scenario)})
    scenarios = [with_staging(scenario, client_buffer=size) for size in sizes]
    by_size = trials.screen(scenarios, "trying client buffers")
    least = next((each for each in by_size if each.hides_the_io), None)
    enough_bytes = least.scenario.staging.client_buffer if least else burst_bytes(scenario)
    large_buffer = by_size[bisect_left(sizes, max(enough_bytes, own_bytes), hi=len(sizes) - 1)]
    return Overlap(by_size, least, _shortest_compute(large_buffer, trials))


def _shortest_compute(trial: Trial, trials: Trials) -> Trial | None:
    """An exponential search up from the compute time that saturates a link, then a bisection."""
    floor_ns = _saturating_compute_ns(trial)

    def at(exponent: int) -> Trial:
        compute_ns = min(round_up(floor_ns * (1 + COMPUTE_RESOLUTION) ** exponent), MOST_COMPUTE_NS)
        if trial.hides_the_io and compute_ns >= trial.scenario.workload.compute:
            return trial
        scenario = with_workload(trial.scenario, {COMPUTE: compute_ns})
        return trials.screen([scenario], "trying compute phases")[0]

    too_short, enough = -1, 0
    while not (found := at(enough)).hides_the_io:
        if found.scenario.workload.compute == MOST_COMPUTE_NS:
            return None
        too_short, enough = enough, 3 * enough + 1
    while enough - too_short > 1:
        middle = (too_short + enough) // 2
        too_short, enough = (too_short, middle) if at(middle).hides_the_io else (middle, enough)
    return at(enough)


def _saturating_compute_ns(trial: Trial) -> float:
    scenario, workload = trial.scenario, trial.scenario.workload
    rate = busiest_links(scenario, scenario.staging.servers)[0].bytes_per_client_s
    size = bytes_per_step(workload)
    besides_computing_s = trial.summary.baseline_s / workload.steps - workload.compute / NS_PER_S
    compute_s = size / rate - size / scenario.platform.copy_rate
    if workload.communication:
        compute_s -= besides_computing_s
    return max(compute_s * NS_PER_S, LEAST_COMPUTE_NS)
