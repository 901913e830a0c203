"""The figures that sum a run up, worded the same in the terminal and in the report.

The parts of the slowdown are in breakdown.py.
"""

from .summary import Summary
from .units import rounded_number, rounded_percent, rounded_seconds, rounded_size


def headlines(summary: Summary) -> dict[str, str | None]:
    """None stands for a figure that this kind of run does not give."""

    def percent(value: float | None) -> str | None:
        return None if value is None else rounded_percent(value)

    figures = {
        "I/O overhead": percent(summary.overhead_pct),
        "Slowdown": percent(summary.slowdown_pct),
        "Slowdown if synchronous": percent(summary.sync_slowdown_pct),
        "Makespan": rounded_seconds(summary.makespan_s),
        "Node-hours": rounded_number(summary.node_hours),
        "Delivered": rounded_size(summary.bytes_delivered),
        "Uplink utilization": percent(100 * summary.uplink_utilization),
        "Compute, per client": rounded_seconds(summary.compute_s),
        "Communication, per client": rounded_seconds(summary.communicate_s),
        "Wait, worst client": rounded_seconds(summary.wait_max_s),
        "Longest close to commit": rounded_seconds(summary.commit_lag_max_s),
        "Backlog": {None: None, False: "bounded", True: "grows"}[summary.backlog_grows],
    }
    if not summary.servers:  # direct writes
        for label in ("Slowdown if synchronous", "Longest close to commit", "Backlog"):
            figures[label] = None
    if not summary.communicate_s:
        del figures["Communication, per client"]
    if summary.goodput_pct is not None and summary.expected_node_hours is not None:
        figures["Goodput, with failures"] = percent(summary.goodput_pct)
        figures["Node-hours, with failures"] = rounded_number(summary.expected_node_hours)
    if summary.server_cpu_s:
        figures["Processor time, per server"] = rounded_seconds(summary.server_cpu_s)
    if summary.restart_max_s:
        figures |= {
            "Restart, per client": rounded_seconds(summary.restart_s),
            "Restart, worst client": rounded_seconds(summary.restart_max_s),
            "Read back": rounded_size(summary.bytes_read),
        }
    if summary.derive_lag_s is not None and summary.derive_load is not None:
        figures |= {
            "Derived outputs": "keep up" if summary.derive_load <= 1 else "fall behind",
            "Their load": percent(100 * summary.derive_load),
            "Their lag at the end": rounded_seconds(summary.derive_lag_s),
        }
    return figures
