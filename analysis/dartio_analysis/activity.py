"""What the ranks were doing, and when: activity.csv, and the shares that are drawn from it."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from .results import Result

_INTERVALS = 1000


def with_step_times(result: Result, steps: pd.DataFrame) -> Result:
    """Adds what dartio-workload's --step-times tells of a measured run."""
    times_s = np.linspace(0, result.summary.steps_s, _INTERVALS + 1)
    end_s = steps["end_s"] - steps["start_s"].min()
    spent_s = {}
    for phase in ("barrier_s", "output_s", "communicate_s"):  # backwards through a step
        spent_s[phase] = _time_within(end_s - steps[phase], end_s, times_s) / len(result.clients)
        end_s = end_s - steps[phase]
    activity = pd.DataFrame(
        {
            "time_s": times_s,
            "output_s": spent_s["output_s"],
            "communicate_s": spent_s["communicate_s"] + spent_s["barrier_s"],
        }
    )
    work_s = steps["compute_s"] + steps["communicate_s"]
    if result.conditions.barrier:
        undisturbed_s = work_s.groupby(steps["step"]).max().sum()
    else:
        undisturbed_s = work_s.groupby(steps["rank"]).sum().max()
    summary = result.summary.model_copy(update={"undisturbed_s": float(undisturbed_s)})
    return replace(result, activity=activity, summary=summary)


def shares(result: Result) -> tuple[NDArray[np.float64], pd.DataFrame]:
    """The edges of intervals, and the share of the ranks' time in each phase during each."""
    assert result.activity is not None
    clients, edges_s = result.clients, result.activity["time_s"].to_numpy()
    last_step_s = clients["finish_s"] - clients["drain_s"]
    stepping_s = _time_within(clients["start_s"], last_step_s, edges_s) / len(clients)
    output_s, communicate_s = result.activity["output_s"], result.activity["communicate_s"]
    so_far_s = pd.DataFrame(
        {
            "output": output_s,
            "communicate": communicate_s,
            "drain": _time_within(last_step_s, clients["finish_s"], edges_s) / len(clients),
            "compute": stepping_s - output_s - communicate_s,
        }
    )
    return edges_s, so_far_s.diff().iloc[1:].div(np.diff(edges_s), axis=0).clip(0, 1)


def _time_within(
    starts_s: ArrayLike, ends_s: ArrayLike, times_s: NDArray[np.float64]
) -> NDArray[np.float64]:
    """How much of all these spans together lies before each of the times."""

    def since(moments_s: ArrayLike) -> NDArray[np.float64]:
        ordered_s = np.sort(np.asarray(moments_s, dtype=float))
        passed = np.searchsorted(ordered_s, times_s)
        return np.asarray(passed * times_s - np.append(0, np.cumsum(ordered_s))[passed])

    return since(starts_s) - since(ends_s)
