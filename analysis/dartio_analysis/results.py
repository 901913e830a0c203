"""The result directory: the same files for a measured and a simulated run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import yaml

from . import metrics
from .conditions import Conditions
from .summary import ACTIVITY, Summary, damaged, read_summary

_CLIENT_COLUMNS = [
    "rank",
    "server",
    "compute_s",
    "communicate_s",
    "wait_s",
    "send_s",
    "drain_s",
    "bytes_written",
    "commit_lag_max_s",
    "start_s",
    "finish_s",
]
# A table without these is of a run without a restart, or without a server on its ranks' cores.
_OPTIONAL_COLUMNS = {"restart_s": 0.0, "bytes_read": 0, "interference_s": 0.0}
# Only an intercepted program's table has this one.
_ORDERING = "ordering_s"
_ACTIVITY_COLUMNS = ["time_s", "output_s", "communicate_s"]
_SERVER_COLUMNS = ["server", "clients", *metrics.COUNTERS, "uplink_utilization"]
_TIMELINE_COLUMNS = [
    "time_s",
    "server",
    "clients",
    "requests",
    "empty",
    "pending",
    "full",
    *metrics.COUNTERS,
]


@dataclass(frozen=True)
class Result:
    conditions: Conditions
    clients: pd.DataFrame
    servers: pd.DataFrame
    timeline: pd.DataFrame
    summary: Summary
    activity: pd.DataFrame | None = None

    @staticmethod
    def from_tables(
        scenario_yaml: str,
        clients: pd.DataFrame,
        timeline: pd.DataFrame,
        origin: metrics.ModelRun | str,
    ) -> "Result":
        """Takes the programs' tables, on any one clock, and counts time from the first step."""
        conditions = Conditions.parse(scenario_yaml)
        first_step_s = clients["start_s"].min()
        clients = _select(clients, _CLIENT_COLUMNS, _OPTIONAL_COLUMNS).sort_values(
            "rank", ignore_index=True
        )
        clients[["start_s", "finish_s"]] -= first_step_s
        timeline = _count_from(timeline, first_step_s)
        timeline = timeline.loc[timeline["time_s"] >= first_step_s, _TIMELINE_COLUMNS]
        timeline = timeline.sort_values(["time_s", "server"], ignore_index=True)
        timeline["time_s"] -= first_step_s
        servers = metrics.server_table(conditions, clients, timeline)
        summary = metrics.summarize(conditions, clients, servers, origin)
        return Result(conditions, clients, servers, timeline, summary)

    @staticmethod
    def read(directory: Path) -> "Result":
        summary = read_summary(directory)
        path = directory / "scenario.yaml"
        try:
            conditions = Conditions.parse(path.read_text(encoding="utf-8-sig"))
        except (OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
            raise damaged(path, "a resolved scenario") from None
        clients = _read_table(directory / "clients.csv", _CLIENT_COLUMNS, _OPTIONAL_COLUMNS)
        servers = _read_table(directory / "servers.csv", _SERVER_COLUMNS, {})
        timeline = _read_table(directory / "timeline.csv", _TIMELINE_COLUMNS, {})
        delivered = timeline.groupby("server")["bytes_delivered"].last()
        for name, agrees in {
            "clients.csv": len(clients) == summary.clients,
            "servers.csv": len(servers) == summary.servers or conditions.is_direct,
            "timeline.csv": delivered.sum() == summary.bytes_delivered,
        }.items():
            if not agrees:
                raise damaged(directory / name, "the whole of the run in summary.json")
        return Result(conditions, clients, servers, timeline, summary, read_activity(directory))

    def write(self, directory: Path) -> None:
        (directory / "scenario.yaml").write_text(self.conditions.text, encoding="utf-8")
        tables = {"clients": self.clients, "servers": self.servers, "timeline": self.timeline}
        for name, table in tables.items():
            _write_table(directory / f"{name}.csv", table)
        if self.activity is not None:
            _write_table(directory / ACTIVITY, self.activity)
        summary = self.summary.model_dump_json(indent=2) + "\n"
        (directory / "summary.json").write_text(summary, encoding="utf-8")

    @property
    def measured(self) -> bool:
        return self.summary.kind == "emulated"

    @property
    def traced(self) -> bool:
        """Whether it was measured on a user's own program."""
        return self.measured and self.conditions.scenario.get("source") == "a trace of dartio run"

    @property
    def intercepted(self) -> bool:
        return _ORDERING in self.clients

    @property
    def own_loss_s(self) -> "pd.Series[float]":
        """What output costs each client, apart from waiting for others."""
        return self.clients[["send_s", "wait_s", "interference_s", "drain_s"]].sum(axis=1)

    @property
    def samples(self) -> pd.DataFrame:
        """The timeline, without the servers that have only their totals in it."""
        is_sampled = self.timeline["server"].duplicated(keep=False)
        return self.timeline[is_sampled] if is_sampled.any() else self.timeline

    @property
    def provenance(self) -> str:
        if self.measured and self.conditions.is_direct:
            return "measured with direct writes"
        if self.summary.provider == "local":
            return f"measured with {'local servers' if len(self.servers) > 1 else 'a local server'}"
        if self.measured:
            return f"measured over {self.summary.provider}"
        how = f"simulated at {self.summary.fidelity} fidelity"
        return f"{how}, with direct writes" if self.conditions.is_direct else how

    @property
    def extrapolation(self) -> str | None:
        """An emulation takes only the uplink from its platform, and so extrapolates nothing."""
        return None if self.measured else self.conditions.extrapolation


def read_activity(directory: Path) -> pd.DataFrame | None:
    path = directory / ACTIVITY
    if not path.exists():
        return None
    activity = _read_table(path, _ACTIVITY_COLUMNS, {})
    if len(activity) < 2 or (activity["time_s"].diff() <= 0).any():
        raise damaged(path, "rows in the order of their times")
    return activity


def _count_from(timeline: pd.DataFrame, start_s: float) -> pd.DataFrame:
    """Takes off the time for which a restart kept each server busy."""
    before = timeline[timeline["time_s"] < start_s].groupby("server").last()
    return timeline.assign(
        **{
            column: timeline[column] - timeline["server"].map(before[column]).fillna(0)
            for column in ("pull_busy_s", "uplink_busy_s")
        }
    )


def _select(table: pd.DataFrame, columns: list[str], defaults: Mapping[str, float]) -> pd.DataFrame:
    missing = {name: value for name, value in defaults.items() if name not in table}
    return table.assign(**missing)[[*columns, *defaults, *table.columns.intersection([_ORDERING])]]


def _write_table(path: Path, table: pd.DataFrame) -> None:
    """Spells each distinct number once. A million clients have few, and to_csv takes far longer."""
    columns = []
    for name in table:
        codes, numbers = pd.factorize(table[name].round(9))
        columns.append(np.array(list(map(str, numbers.tolist())), dtype=object)[codes])
    with path.open("w", encoding="utf-8") as file:
        file.write(",".join(table.columns) + "\n")
        file.writelines(",".join(row) + "\n" for row in zip(*columns, strict=True))


def _read_table(path: Path, columns: list[str], defaults: Mapping[str, float]) -> pd.DataFrame:
    expected = f"rows of numbers under the header {','.join(columns)}"
    try:
        table: pd.DataFrame = _select(pd.read_csv(path, index_col=False), columns, defaults).apply(
            pd.to_numeric
        )
    except (OSError, ValueError, KeyError):
        raise damaged(path, expected) from None
    if table.empty or table.isna().any(axis=None):
        raise damaged(path, expected)
    return table
