"""The experiments on moving bytes, which run on the real runtime."""

import pandas as pd

from dartio_analysis.tradeoffs import Plot, PlotSet, Point
from dartio_analysis.units import exact_size

from .experiment import Claim, Experiment, Measured

_SATURATING_BYTES = 4 * 10**6
_ON_LOOPBACK = (
    "This machine's link is libfabric's tcp provider on loopback, where processor and caches set "
    "the rate. Only the shape can be compared, and it varies with the machine and its load."
)


def _curve(values: "pd.Series[float]") -> list[Point]:
    sizes = values.index.tolist()
    return [Point(size, exact_size(size), values[size]) for size in sizes]


def _share_of_best_pct(rates: pd.DataFrame) -> "pd.Series[float]":
    share: pd.Series[float] = 100 * rates["pulled"] / rates["pulled"].max()
    return share


def _share_of_raw_pct(rates: pd.DataFrame) -> "pd.Series[float]":
    return 100 * rates["dartio"] / rates["bare fi_read"]


def _draw_transfer_rate(rates: pd.DataFrame) -> PlotSet:
    def plot(label: str, values: "pd.Series[float]") -> Plot:
        published = _SATURATING_BYTES, "published as saturating the link"
        return Plot("Block size", label, {"": _curve(values)}, x_limit=published)

    return PlotSet(
        "Transfer rate at the server, measured",
        "Bytes pulled over the time with a pull in flight. Each point is a median of runs.",
        [
            plot("Transfer rate (GB/s)", rates["pulled"] / 1e9),
            plot("Share of the best rate (%)", _share_of_best_pct(rates)),
        ],
    )


def _draw_server_pull(rates: pd.DataFrame) -> PlotSet:
    throughputs = {name: _curve(rates[name] / 1e9) for name in ("dartio", "bare fi_read")}
    share = {"dartio": _curve(_share_of_raw_pct(rates))}
    return PlotSet(
        "Server pull against the raw transport, measured",
        "From offering a batch of arrays to hearing that the last has arrived. Each point is a "
        "median of batches.",
        [
            Plot("Array size", "Throughput (GB/s)", throughputs),
            Plot("Array size", "Share of bare fi_read (%)", share),
        ],
    )


TRANSFER_RATE = Experiment(
    "transfer-rate",
    "Transfer rate",
    "Docan 2008, 6.1",
    "Two clients send blocks of up to 100 MB, 1 ms apart, to a server with 3 buffers of that size.",
    Measured("transfer-rate"),
    [
        Claim(
            "Lowest rate from 4 MB up, of the best",
            "link saturated",
            lambda rates: _share_of_best_pct(rates)[rates.index >= _SATURATING_BYTES].min(),
            "%",
            least=80,
        )
    ],
    [_ON_LOOPBACK, "The 3 buffers are from Docan et al. 2007, 6.1. Sizes under 1 MB are added."],
    _draw_transfer_rate,
)

SERVER_PULL = Experiment(
    "server-pull",
    "Server pull",
    "Oldfield et al. 2006, 5",
    "One client lends ever larger arrays to a server, which pulls them.",
    Measured("server-pull"),
    [
        Claim(
            "Largest array's rate, of the raw transport's",
            "almost equal",
            lambda rates: _share_of_raw_pct(rates).iloc[-1],
            "%",
            least=90,
        )
    ],
    [
        _ON_LOOPBACK,
        "The raw transport is the benchmarks' loop of fi_read. Unlike that loop and LWFS, dartio "
        "checksums every byte at both ends, and commits each array as a file.",
        "LWFS waited for each array's answer. Here they go in batches of up to 64 MiB.",
    ],
    _draw_server_pull,
)
