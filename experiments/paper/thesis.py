"""The simulated experiments of the two papers on DART."""

import math
from pathlib import Path

from dartio_analysis.tradeoffs import Plot, PlotSet
from dartio_testbed.simulation.points import Run

from .experiment import Claim, Experiment, Simulated, curve, sweep
from .quantities import compute_s, overhead_pct, wait_pct, wait_share_pct, worst_excess_pct

Runs = list[Run]

_GTC_128 = Path(__file__).parent / "scenarios/gtc-128.yaml"
_KNEE_S = 4.35
_NO_WAIT_PCT = 0.1  # of the compute time, as for `dartio tune`
_ONE_CHECKPOINT = "Each client is assumed to have room for one checkpoint, and no more."


def _overhead_under(bound_pct: float, *, fitted: bool = False) -> Claim[Runs]:
    """The bound rounds a plot up, so a figure under half of it would not be the same plot."""
    return Claim(
        "I/O overhead",
        f"under {bound_pct:g}%",
        lambda runs: overhead_pct(runs[0]),
        "%",
        least=bound_pct / 2,
        most=bound_pct,
        fitted=fitted,
    )


_LINK_USE: Claim[Runs] = Claim(
    "Use of the uplink", "60%", lambda runs: 100 * runs[0].summary.uplink_utilization, "%", 54, 66
)


def _at(runs: Runs, seconds: float) -> Run:
    return next(run for run in runs if math.isclose(compute_s(run), seconds))


def _knee_s(runs: Runs) -> float:
    return min((compute_s(run) for run in runs if wait_pct(run) <= _NO_WAIT_PCT), default=math.inf)


def _draw_overlap(runs: Runs) -> PlotSet:
    def plot(these: Runs) -> Plot:
        curves = {
            "I/O time (wait and send)": curve(these, compute_s, overhead_pct),
            "wait": curve(these, compute_s, wait_pct),
        }
        published = _KNEE_S, f"past the published knee, {_KNEE_S} s"
        return Plot("Compute phase (s)", "Share of compute time (%)", curves, x_limit=published)

    return PlotSet(
        "Overlap: 128 clients, simulated",
        "The right plot is a detail of the left. What remains past the knee is the copy.",
        [plot(runs), plot([run for run in runs if 4.2 <= compute_s(run) <= 4.5])],
    )


OVERLAP = Experiment(
    "overlap",
    "Overlap",
    "Docan 2008, 6.2",
    "128 clients each write 4 MB in each of 100 steps, through 128 buffers and an uplink that "
    "takes 34 ms for a block.",
    Simulated(
        sweep("overlap", over=["workload.compute=2s,3s,4s,4.2s,4.26s,4.32s,4.38s,4.5s,5s,6s"])
    ),
    [
        Claim(
            "Wait's share of I/O time, at 2 s of compute",
            "nearly all",
            lambda runs: wait_share_pct(_at(runs, 2)),
            "%",
            least=90,
        ),
        Claim(
            "Wait, at 4.38 s of compute",
            "5 ms in 438 s",
            lambda runs: wait_pct(_at(runs, 4.38)),
            "%",
            most=_NO_WAIT_PCT,
        ),
        Claim("Shortest compute without wait", "128 x 34 ms = 4.35 s", _knee_s, " s", 4.22, 4.48),
    ],
    [
        "The knee is the shortest compute phase tried at which wait is at most 0.1% of compute. "
        "The thesis derives it from the 34 ms, and ran only 2 s and 4.38 s.",
        "The copy into the client's buffer overlaps with the uplink too, so it brings the knee "
        "forward by its own 52 ms. That is all that the fitted copy rate does to the knee.",
        "Past the knee that copy is still over 1% of compute. The thesis's synthetic client had "
        "hardly any I/O time there, so GTC's rate does not describe it.",
    ],
    _draw_overlap,
)

GTC_1024 = Experiment(
    "gtc-1024",
    "GTC, 1024 nodes",
    "Docan 2008, 6.3.1",
    "40 MB from each node every 13 of 200 steps of 8 s, through one server with 512 buffers of "
    "4 MB and an uplink of 5.01 Gbps.",
    Simulated(sweep("gtc-1024")),
    [
        _overhead_under(0.65, fitted=True),
        Claim("Wait", "under 0.15%", lambda runs: wait_pct(runs[0]), "%", most=0.15),
        _LINK_USE,
    ],
    [
        _ONE_CHECKPOINT,
        "The thesis explains the 60% as a limit of its server. It is also just what the "
        "application offers: 1024 x 40 MB every 104 s is 63% of the link.",
    ],
)

GTC_2048 = Experiment(
    "gtc-2048",
    "GTC, 2048 nodes",
    "Docan 2008, 6.3.1",
    "Twice the nodes through the same server, with a checkpoint every 26 of 400 steps.",
    Simulated(sweep("gtc-2048"), sweep("gtc-1024")),
    [
        _overhead_under(0.4),
        _LINK_USE,
        Claim(
            "Rise in wait's share of I/O time, from 1024 nodes",
            "much larger",
            lambda runs: wait_share_pct(runs[0]) - wait_share_pct(runs[1]),
            " pp",
            least=10,
        ),
    ],
    [
        _ONE_CHECKPOINT,
        "The thesis takes the larger wait as a sign that its server is near its limit. Both runs "
        "offer the uplink the same load, and the model charges no processor time for a client.",
    ],
)

XGC_REMOTE = Experiment(
    "xgc1-remote",
    "XGC-1, to a remote cluster",
    "Docan 2008, 6.3.2",
    "73 MB from each of 1024 nodes every 20 of 100 steps of 30 s, through the same server.",
    Simulated(sweep("xgc1-remote")),
    [_overhead_under(0.2)],
    [
        _ONE_CHECKPOINT,
        "The last step writes, and the thesis's measure leaves out the 119 s that this takes to "
        "drain. They make the run 4% longer.",
    ],
)

XGC_LUSTRE = Experiment(
    "xgc1-lustre",
    "XGC-1, to Lustre",
    "Docan 2008, 6.3.2",
    "The same, every 24 of 120 steps, to the machine's own file system.",
    Simulated(sweep("xgc1-lustre"), sweep("xgc1-remote")),
    [
        _overhead_under(0.2),
        Claim(
            "Fall in the spread of wait over nodes, from the remote run",
            "more even",
            lambda runs: worst_excess_pct(runs[1]) - worst_excess_pct(runs[0]),
            " pp",
            least=0.01,
        ),
    ],
    [
        "The thesis gives no disk rate. It is assumed to equal the remote link's.",
        "The spread is the worst node's wait less the mean. Neither destination has noise in the "
        "model, so nodes differ only if some wait in line.",
    ],
)

_PIECES = "[{name: arrays, size: 7.5 MB, every: 4}, {name: rest, size: 1 MB, every: 4}]"

GTC_BUFFERED = Experiment(
    "gtc-buffered",
    "GTC, buffered or not",
    "Docan et al. 2007, 6.3",
    "8.5 MB from each of 128 clients every 4.5 s, through 192 buffers of 10 MB and an uplink of "
    "10 Gbps.",
    Simulated(
        sweep(_GTC_128),
        sweep(_GTC_128, f"workload.outputs={_PIECES}", "staging.client_buffer=7.5 MB"),
    ),
    [
        Claim("Wait, sent whole", "very small", lambda r: wait_pct(r[0]), "%", most=_NO_WAIT_PCT),
        Claim("Wait, sent in pieces", "large", lambda r: wait_pct(r[1]), "%", least=1),
    ],
    [
        "dartio always buffers. To stand for DART's one message at a time, the client's buffer "
        "holds just the largest piece, 7.5 MB. The other pieces are assumed to follow it, as one.",
    ],
)

CONTRADICTIONS = [
    "GTC on 1024 nodes writes 15 checkpoints of 40 MB, which is 600 MB a node. The summary has "
    "550 MB.",
    "GTC's 200 and 400 steps of 8 s take 1,600 s and 3,200 s. The summary has 1,500 s and 3,000 s.",
    "XGC-1 writes 5 checkpoints of 73 MB, which is 365 MB a node. That fits the summary's total of "
    "380 GB, but not its 760 MB a node.",
    "XGC-1's 3,020 s cannot include the last checkpoint, which is written after 3,000 s of "
    "computing and needs 119 s on the uplink.",
]
