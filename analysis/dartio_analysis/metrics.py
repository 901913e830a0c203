"""Derives servers.csv and summary.json from the client table and the timeline, of either kind."""

import pandas as pd
from pydantic import BaseModel

from .conditions import Conditions
from .summary import Summary

COUNTERS = [
    "bytes_pulled",
    "bytes_sent",
    "bytes_delivered",
    "streams_committed",
    "streams_failed",
    "pull_busy_s",
    "uplink_busy_s",
]


class ModelRun(BaseModel):
    """run.json: what the model knows of a run beyond its two tables."""

    fidelity: str
    baseline_s: float  # what the steps take without output
    baseline_communicate_s: float
    backlog_grows: bool
    direct_s: float | None = None  # what they take with direct writes
    derive_lag_s: float | None = None
    derive_load: float | None = None
    server_cpu_s: float | None = None


def server_table(
    conditions: Conditions, clients: pd.DataFrame, timeline: pd.DataFrame
) -> pd.DataFrame:
    servers = timeline.groupby("server")[COUNTERS].last()
    servers.insert(0, "clients", clients.groupby("server").size())
    capacity_bytes = conditions.payload_bytes_per_s * _steps_s(clients)
    servers["uplink_utilization"] = servers["bytes_delivered"] / capacity_bytes
    return servers.reset_index()


def summarize(
    conditions: Conditions,
    clients: pd.DataFrame,
    servers: pd.DataFrame,
    origin: ModelRun | str,
) -> Summary:
    """`origin` is the model's account of a simulation, or the provider of an emulation."""
    mean = clients.mean()
    steps_s, restart_max_s = _steps_s(clients), float(clients["restart_s"].max())
    makespan_s = restart_max_s + steps_s
    measured = Summary(
        format=1,
        kind="emulated",
        fidelity="full",
        provider=origin if isinstance(origin, str) else None,
        clients=len(clients),
        servers=0 if conditions.is_direct else len(servers),
        bytes_written=sum(clients["bytes_written"].tolist()),
        bytes_delivered=sum(servers["bytes_delivered"].tolist()),
        compute_s=mean["compute_s"],
        communicate_s=mean["communicate_s"],
        wait_s=mean["wait_s"],
        send_s=mean["send_s"],
        interference_s=mean["interference_s"],
        wait_max_s=clients["wait_s"].max(),
        commit_lag_max_s=clients["commit_lag_max_s"].max(),
        drain_s=mean["drain_s"],
        makespan_s=makespan_s,
        overhead_pct=100 * (mean["wait_s"] + mean["send_s"]) / mean["compute_s"],
        slowdown_pct=None,
        sync_slowdown_pct=None,
        node_hours=(conditions.compute_nodes + conditions.staging_nodes) * makespan_s / 3600,
        uplink_utilization=servers["uplink_utilization"].mean(),
        restart_s=mean["restart_s"],
        restart_max_s=restart_max_s,
        bytes_read=sum(clients["bytes_read"].tolist()),
    )
    if isinstance(origin, str):
        return measured
    # Only the model knows the run without output: real compute phases are themselves disturbed.
    return measured.model_copy(
        update={
            "kind": "simulated",
            "fidelity": origin.fidelity,
            "slowdown_pct": _longer_pct(steps_s, origin.baseline_s),
            "sync_slowdown_pct": origin.direct_s
            and _longer_pct(origin.direct_s, origin.baseline_s),
            "communicate_slowdown_pct": _longer_pct(
                measured.communicate_s, origin.baseline_communicate_s
            ),
            "steady_slowdown_pct": _longer_pct(_until_last_step_s(clients), origin.baseline_s),
            "backlog_grows": origin.backlog_grows,
            "derive_lag_s": origin.derive_lag_s,
            "derive_load": origin.derive_load,
            "server_cpu_s": origin.server_cpu_s,
        }
    )


def _longer_pct(actual_s: float, baseline_s: float) -> float:
    return round(100 * (actual_s / baseline_s - 1), 9) + 0.0 if baseline_s else 0.0


def _until_last_step_s(clients: pd.DataFrame) -> float:
    return float((clients["finish_s"] - clients["drain_s"]).max() - clients["start_s"].min())


def _steps_s(clients: pd.DataFrame) -> float:
    """A client finishes only once its files are committed, so this includes the last delivery."""
    return float(clients["finish_s"].max() - clients["start_s"].min())
