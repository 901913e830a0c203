"""The experiments of the paper on routing between sites."""

import math
from pathlib import Path

from dartio_analysis.tradeoffs import Plot, PlotSet, Point
from dartio_analysis.units import exact_size
from dartio_testbed.scenario import SCENARIOS
from dartio_testbed.scenario.route_map import ChosenRoute
from dartio_testbed.simulation.points import Run

from .experiment import Claim, Experiment, Routed, Simulated, sweep

_FILE_OVER_WAN = Path(__file__).parent / "scenarios/file-over-wan.yaml"
_PUBLISHED_MB_PER_S = {10**9: 488.17, 10**10: 1012.42}  # by the file's size, in blocks of 1 MB
_TOLERANCE = 0.15  # to which the benchmark holds the model on a long link


def _cost(quantity: str, place: int, wan: str, published: int) -> Claim[list[ChosenRoute]]:
    def reproduce(routes: list[ChosenRoute]) -> float:
        crosses = place < len(routes) and routes[place].subnets[-1].name == wan
        return routes[place].cost if crosses else math.nan

    return Claim(quantity, str(published), reproduce, "", least=published, most=published)


ROUTE_CHOICE = Experiment(
    "route-choice",
    "Route choice",
    "Vallée et al. 2013, 4.1.2",
    "From a subnet of 64 Gb/s through one of 10 Gb/s, and then over a public WAN of 10 Gb/s or a "
    "private one of 100 Gb/s. dartio-relay chooses, with the code that a sender runs.",
    Routed(SCENARIOS / "routes/cci.routes", "sn3"),
    [
        _cost("Cost of the route taken, over the private WAN", 0, "private", 125),
        _cost("Cost of the next best, over the public WAN", 1, "public", 215),
    ],
    [
        "The paper doubles the cost of a subnet without OS bypass, and its example doubles none. "
        "So every subnet of the map has bypass.",
        "Its sums stop at the far site's border, so the receiver stands there.",
    ],
)


def _mb_per_s(runs: list[Run]) -> dict[int, float]:
    """By the file's size."""
    sizes = [run.summary.bytes_delivered for run in runs]
    return {
        size: size / run.summary.makespan_s / 1e6 for size, run in zip(sizes, runs, strict=True)
    }


def _rate(size_bytes: int) -> Claim[list[Run]]:
    published = _PUBLISHED_MB_PER_S[size_bytes]
    return Claim(
        f"Rate for {exact_size(size_bytes)}",
        f"{published:,.0f} MB/s",
        lambda runs: _mb_per_s(runs)[size_bytes],
        " MB/s",
        least=round(published * (1 - _TOLERANCE)),
        most=round(published * (1 + _TOLERANCE)),
    )


def _draw_file_over_wan(runs: list[Run]) -> PlotSet:
    curves = {
        label: [Point(size, exact_size(size), rate) for size, rate in rates.items()]
        for label, rates in (("simulated", _mb_per_s(runs)), ("published", _PUBLISHED_MB_PER_S))
    }
    return PlotSet(
        "A file over a WAN, simulated",
        "From the first read until the sender hears that the last byte has arrived.",
        [Plot("File size", "Throughput (MB/s)", curves)],
    )


FILE_OVER_WAN = Experiment(
    "file-over-wan",
    "File over a WAN",
    "Vallée et al. 2013, table 2",
    "One file in blocks of 1 MB and 16 streams, over 10 Gb/s with a round trip of 24 ms.",
    Simulated(sweep(_FILE_OVER_WAN, over=["workload.outputs.file.size=1 GB,10 GB"])),
    [_rate(10**10), _rate(10**9)],
    [
        "The paper's two transfers take 2.05 s and 9.88 s, which is 1,150 MB/s after a fixed "
        "1.2 s. The model has no such start: it leaves out TCP's slow start and the setting up of "
        "connections. The paper does not say where its time goes.",
        "The paper's receiving disk writes 84 MB/s, so its rates are presumably into the page "
        "cache. The destination here takes no time.",
    ],
    _draw_file_over_wan,
)
