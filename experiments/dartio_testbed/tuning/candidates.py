"""Branch and bound over the staging configurations of one workload.

A candidate is *open* while simulating it could still change the answer. The search takes the open
neighbours of the best candidate so far, which finds a good answer early, and then all other open
ones. When none is left, the answer is the one that simulating every candidate would give.
"""

import functools
import time
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from ..processes import cores
from ..scenario.schema import Scenario
from .bounds import Bounds, overloaded
from .grid import KEYS, with_staging
from .trials import Trial, Trials

# Node-hours within this share of the fewest count as equal, and memory decides between them.
TIE = 0.001

_STRIDES = (1, 2, 3, 4, 8, 16)  # how far along one axis a neighbour may lie
_ROUND = 4  # neighbours simulated before the best is chosen again; the same on any machine
_HOPELESS = 4  # times the time that is left


def _pool_feeds_streams(buffers: np.ndarray, streams: np.ndarray, fits: np.ndarray) -> np.ndarray:
    """A real server needs two buffers for each of several streams, which the model does not show.

    The most buffers that fit always pass, so that no pinned value leaves the grid empty.
    """
    feeds: np.ndarray = (streams == 1) | (buffers >= np.minimum(2 * streams, buffers[fits].max()))
    return feeds


class Candidates:
    """The staging configurations of one workload, as flat arrays over the grid."""

    def __init__(
        self,
        scenario: Scenario,
        axes: Mapping[str, Sequence[Any]],
        trials: Trials,
        budget_pct: float,
    ) -> None:
        self._scenario, self._axes, self._trials = scenario, axes, trials
        self._budget_pct = budget_pct
        self._baseline_s = trials.baseline_s(scenario)
        self._most_s = self._baseline_s * (1 + budget_pct / 100)

        places = np.indices([len(axis) for axis in axes.values()], np.int32).reshape(len(axes), -1)
        column = {k: np.array(axes[k])[at] for k, at in zip(axes, places, strict=True)}
        pool_bytes = column["buffers"] * column["buffer_size"]
        allowed = pool_bytes <= (scenario.platform.server_memory or np.inf)
        allowed &= _pool_feeds_streams(column["buffers"], column["streams"], allowed)
        self._places, pool_bytes = places[:, allowed], pool_bytes[allowed]
        servers, client_buffer = column["servers"][allowed], column["client_buffer"][allowed]

        self._nodes = scenario.compute_nodes + servers
        # The order in which settings win a tie. The number of servers is no part of it.
        settings = np.vstack([client_buffer, pool_bytes, self._places[KEYS.index("streams") :]])
        self._rank = np.unique(settings, axis=1, return_inverse=True)[1].ravel()
        restart_s, self._least_s, self._likely_s, lag_s, keeps_up = self._bounds(
            column["streams"][allowed], servers, client_buffer, pool_bytes
        )
        self._may_fit = keeps_up.astype(bool) & (self._least_s <= self._most_s)
        self._likely_late_s = np.maximum(0, lag_s - trials.rules.most_commit_lag_s)
        self._likely_fits = (self._likely_s <= self._most_s) & (self._likely_late_s == 0)
        # A restart costs node-hours, and is no part of the slowdown.
        self._least_hours = self._nodes * (restart_s + self._least_s) / 3600
        self._likely_hours = self._nodes * (restart_s + self._likely_s) / 3600
        self._hours = np.full(len(servers), np.inf)  # of those that were simulated, and fit
        self._untried = np.ones(len(servers), bool)
        self._tried: dict[int, Trial] = {}

    def __len__(self) -> int:
        return len(self._untried)

    def best(self) -> Trial | None:
        leader = self._leader()
        return None if leader is None else self._tried[leader]

    def closest(self) -> Trial:
        """The one that misses the budget by least."""
        if not self._tried:
            self.try_strongest()
        return self._tried[self._closest()]

    def open_count(self) -> int:
        return int(self._open().sum())

    def least_node_hours(self) -> float:
        """No candidate that fits takes fewer."""
        return float(self._least_hours[self._open()].min(initial=self._hours.min()))

    def try_strongest(self) -> None:
        """The fewest servers that come within a hundredth of the least likely slowdown."""
        lost_s = self._likely_s - self._baseline_s + self._likely_late_s
        strongest = lost_s <= lost_s.min() * 1.01 + 1e-9 * self._baseline_s
        if (strongest & self._may_fit).any():
            strongest &= self._may_fit
        self._try(
            [self._with_largest_buffer(strongest & (self._nodes == self._nodes[strongest].min()))]
        )

    def descend(self, deadline_s: float) -> None:
        """Moves from neighbour to better neighbour, starting where the closed forms point."""
        if not self._may_fit.any():
            return
        likely = self._may_fit & self._likely_fits
        if likely.any():
            self._try([self._winner(np.where(likely, self._likely_hours, np.inf))])
        if self.best() is None:
            self.try_strongest()
        while time.monotonic() < deadline_s and len(neighbours := self._open_neighbours()):
            self._try(neighbours[:_ROUND].tolist())

    def exhaust(self, deadline_s: float) -> None:
        """Tries all that is open, unless that would take far longer than there is."""
        while (left_s := deadline_s - time.monotonic()) > 0 and self.open_count():
            started_s = time.monotonic()
            rows = self._in_order(self._open())[: 2 * cores()]
            self._try(rows.tolist())
            run_s = (time.monotonic() - started_s) / len(rows)
            self.descend(deadline_s)
            if run_s * self.open_count() > _HOPELESS * left_s:
                return

    def _bounds(
        self,
        streams: np.ndarray,
        servers: np.ndarray,
        client_buffer: np.ndarray,
        pool_bytes: np.ndarray,
    ) -> np.ndarray:
        scenarios = {n: with_staging(self._scenario, streams=n) for n in self._axes["streams"]}
        last_drain = self._trials.rules.counts_last_drain
        by_streams = {
            n: Bounds(scenario, self._baseline_s, last_drain=last_drain)
            for n, scenario in scenarios.items()
        }

        @functools.cache
        def figures(
            streams: int, servers: int, *sizes_bytes: int
        ) -> tuple[float, float, float, float, bool]:
            bounds = by_streams[streams]
            return (
                bounds.least_restart_s(servers),
                bounds.least_makespan_s(servers, *sizes_bytes),
                bounds.likely_makespan_s(servers, *sizes_bytes),
                bounds.likely_commit_lag_s(servers, sizes_bytes[0]),
                not overloaded(scenarios[streams], servers, self._baseline_s),
            )

        # A durable client keeps its data whatever the pool holds, so one bound serves all pools.
        pools = pool_bytes * (self._scenario.staging.ack == "staged")
        rows = np.column_stack([streams, servers, client_buffer, pools]).tolist()
        return np.array([figures(*row) for row in rows]).T

    def _leader(self) -> int | None:
        return None if np.isinf(self._hours.min()) else self._winner(self._hours)

    def _winner(self, hours: np.ndarray) -> int:
        tied = np.flatnonzero(hours <= hours.min() * (1 + TIE))
        return int(tied[np.lexsort([hours[tied], self._rank[tied]])[0]])

    def _closest(self) -> int:
        def miss(row: int) -> tuple[bool, float, float]:
            trial = self._tried[row]
            late_s = trial.summary.commit_lag_max_s if trial.commits_late else 0
            return trial.backlog_grows, late_s, trial.slowdown_pct

        return min(sorted(self._tried), key=miss)

    def _open(self) -> np.ndarray:
        unknown: np.ndarray = self._untried & self._may_fit
        if (leader := self._leader()) is None:
            return unknown
        may_undercut = self._least_hours * (1 + TIE) < self._hours[leader]
        may_tie = self._least_hours <= self._hours.min() * (1 + TIE)
        cheaper = self._least_hours <= self._hours[leader]
        comes_first = (self._rank < self._rank[leader]) | (
            (self._rank == self._rank[leader]) & cheaper
        )
        still_open: np.ndarray = unknown & (may_undercut | (may_tie & comes_first))
        return still_open

    def _open_neighbours(self) -> np.ndarray:
        centre = self._closest() if (leader := self._leader()) is None else leader
        distances = abs(self._places - self._places[:, [centre]])
        near = ((distances > 0).sum(axis=0) == 1) & np.isin(distances.sum(axis=0), _STRIDES)
        return self._in_order(near & self._open())

    def _in_order(self, rows: np.ndarray) -> np.ndarray:
        """By likely cost, and by memory among those that tie. Those likely over budget go last."""
        hours = self._likely_hours
        if self._leader() is None:
            hours = self._likely_s
        hours = np.maximum(hours, hours[self._may_fit].min() * (1 + TIE))[rows]
        looks_slow = ~self._likely_fits[rows]
        return np.flatnonzero(rows)[np.lexsort([self._rank[rows], hours, looks_slow])]

    def _with_largest_buffer(self, rows: np.ndarray) -> int:
        """The largest client buffer, and of those the likeliest to be fast."""
        client_buffer = self._places[KEYS.index("client_buffer")]
        found = np.flatnonzero(rows)
        return int(found[np.lexsort([self._likely_s[found], -client_buffer[found]])[0]])

    def _try(self, rows: Sequence[int]) -> None:
        scenarios = [self._candidate(row) for row in rows]
        for row, trial in zip(rows, self._trials.screen(scenarios, "searching"), strict=True):
            self._tried[row], self._untried[row] = trial, False
            if trial.fits(self._budget_pct):
                self._hours[row] = trial.cost

    def _candidate(self, row: int) -> Scenario:
        places = zip(self._axes.items(), self._places[:, row], strict=True)
        return with_staging(self._scenario, **{key: axis[at] for (key, axis), at in places})
