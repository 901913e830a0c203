"""A result's summary.json. It can be read without pandas, which is slow to import."""

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict

# summary.json comes last: a directory is a result only once it is there.
FILES = ("scenario.yaml", "clients.csv", "servers.csv", "timeline.csv", "summary.json")
# Not every run records this one.
ACTIVITY = "activity.csv"


class NotAResultError(Exception):
    """A directory is not a result, or one of its files is damaged."""


class Summary(BaseModel):
    """summary.json. docs/reference/testbed.md defines each key."""

    model_config = ConfigDict(frozen=True)

    format: Literal[1]
    kind: Literal["emulated", "simulated"]
    fidelity: str
    provider: str | None
    clients: int
    servers: int
    bytes_written: int
    bytes_delivered: int
    compute_s: float
    communicate_s: float
    wait_s: float
    send_s: float
    interference_s: float = 0
    wait_max_s: float
    commit_lag_max_s: float
    drain_s: float
    makespan_s: float
    overhead_pct: float
    slowdown_pct: float | None
    sync_slowdown_pct: float | None
    communicate_slowdown_pct: float | None = None
    backlog_grows: bool | None = None
    undisturbed_s: float | None = None
    node_hours: float
    uplink_utilization: float
    restart_s: float = 0
    restart_max_s: float = 0
    bytes_read: int = 0
    derive_lag_s: float | None = None
    derive_load: float | None = None
    server_cpu_s: float | None = None
    steady_slowdown_pct: float | None = None
    goodput_pct: float | None = None
    expected_node_hours: float | None = None

    @property
    def steps_s(self) -> float:
        """From the start of the first step, which waits for the last client to restart."""
        return self.makespan_s - self.restart_max_s

    @property
    def baseline_s(self) -> float:
        """What the steps take without output. Only a simulation knows."""
        assert self.slowdown_pct is not None
        return self.steps_s / (1 + self.slowdown_pct / 100)

    @property
    def communicate_lost_s(self) -> float:
        """How much longer communication takes than it does without output."""
        longer_pct = max(0, self.communicate_slowdown_pct or 0)
        return self.communicate_s * longer_pct / (100 + longer_pct)


def read_summary(directory: Path) -> Summary:
    path = directory / "summary.json"
    try:
        return Summary.model_validate_json(path.read_text(encoding="utf-8-sig"))
    except (FileNotFoundError, NotADirectoryError):
        raise NotAResultError(
            f"{directory}: has no summary.json; give a directory that simulate or emulate wrote"
        ) from None
    except (OSError, ValueError):
        raise damaged(path, "a summary of format 1") from None


def damaged(path: Path, expected: str) -> NotAResultError:
    return NotAResultError(f"{path}: cannot be read as {expected}; run the scenario again")
