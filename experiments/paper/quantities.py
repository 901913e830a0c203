"""The figures of one simulated run that claims and plots are about."""

from dartio_analysis.units import NS_PER_S
from dartio_testbed.simulation.points import Run


def compute_s(run: Run) -> float:
    return run.point.scenario.workload.compute / NS_PER_S


def overhead_pct(run: Run) -> float:
    return run.summary.overhead_pct


def wait_pct(run: Run) -> float:
    """Of the compute time."""
    return 100 * run.summary.wait_s / run.summary.compute_s


def wait_share_pct(run: Run) -> float:
    """Of the I/O time."""
    return 100 * wait_pct(run) / overhead_pct(run)


def worst_excess_pct(run: Run) -> float:
    """How much longer than the mean client the worst one waits, of the compute time."""
    return 100 * run.summary.wait_max_s / run.summary.compute_s - wait_pct(run)


def slowdown_pct(run: Run) -> float:
    return _simulated(run.summary.slowdown_pct)


def sync_slowdown_pct(run: Run) -> float:
    return _simulated(run.summary.sync_slowdown_pct)


def communicate_slowdown_pct(run: Run) -> float:
    return _simulated(run.summary.communicate_slowdown_pct)


def _simulated(figure: float | None) -> float:
    assert figure is not None, "only an emulation leaves it out"
    return figure
