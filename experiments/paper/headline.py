"""The README's figure: what staging saves XGC on Frontier, or costs it, against direct writes."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dartio_analysis.figures import GREY, save_figure, titled_figure
from dartio_analysis.units import rounded_rate
from dartio_testbed.planning.alternatives import NAMES
from dartio_testbed.planning.options import Option, Simulator
from dartio_testbed.planning.page import STYLES
from dartio_testbed.planning.plan import screened_options, simulating
from dartio_testbed.scenario.loading import load
from dartio_testbed.simulation import study

SCENARIO = Path(__file__).with_name("scenarios") / "xgc-campaign.yaml"

_RATES = (100 * 10**9, 250 * 10**9, 600 * 10**9, 1600 * 10**9, 4600 * 10**9)
_CONFIRM_S = 1  # for each of 30 runs
_SPARE_MEMORY = {"64 GB": "Each node can spare 64 GB", "4 GB": "Each node can spare only 4 GB"}

# For each of the rates, the best of each alternative, with direct writes first.
Plans = Sequence[Sequence[Option]]


def save(image: Path) -> None:
    """Its numbers go beside it, as CSV."""
    with simulating("headline") as simulator:
        plans = {spare: [_best(spare, r, simulator) for r in _RATES] for spare in _SPARE_MEMORY}
    rows = [
        {
            "spare_memory": spare,
            "bandwidth_bytes_per_s": rate,
            "placement": option.placement,
            "servers": option.servers,
            "interval_s": option.interval_s,
            "node_hours": option.node_hours,
            "over_direct_pct": _over_pct(option, options[0]),
            "simulated_clients": option.summary.clients,
        }
        for spare, by_rate in plans.items()
        for rate, options in zip(_RATES, by_rate, strict=True)
        for option in options
    ]
    study.write_table(image.with_suffix(".csv"), rows)
    save_figure(partial(_draw, plans), [image])


def _best(spare: str, bytes_per_s: int, simulator: Simulator) -> list[Option]:
    settings = [
        f"platform.spare_memory={spare}",
        f"platform.destination.bandwidth={bytes_per_s}B/s",
    ]
    screened = screened_options(load(str(SCENARIO), settings), (), simulator)
    return simulator.confirm([option.scenario for option in screened], _CONFIRM_S)


def _over_pct(option: Option, direct: Option) -> float:
    return 100 * (option.node_hours / direct.node_hours - 1)


def _draw(plans: Mapping[str, Plans]) -> Figure:
    figure = titled_figure(
        "XGC on 2,048 Frontier nodes: 49 GB a node, a failure every 4 hours (simulated)", (9.5, 4)
    )
    panels = figure.subplots(1, len(plans), sharey=True)
    for axes, (spare, by_rate) in zip(panels, plans.items(), strict=True):
        _draw_panel(axes, by_rate)
        axes.set_title(_SPARE_MEMORY[spare])
    low, high = panels[0].get_ylim()
    high = max(high, -low / 4)
    for axes in panels:
        axes.axhspan(0, high, color="#fde3cf", zorder=0)
        axes.text(0.02, 0.97, "dartio loses", transform=axes.transAxes, va="top", color=GREY)
        axes.set_ylim(low - 1, high)
    panels[0].yaxis.set_major_formatter(lambda pct, _: f"{pct:+g}%" if pct else "0")
    panels[0].set_ylabel("Node-hours against direct writes,\nstaging nodes included")
    panels[1].legend(loc="lower right", title="Each at its best interval", alignment="left")
    figure.supxlabel("The rate that the job gets from the file system", size=10)
    return figure


def _draw_panel(axes: Axes, by_rate: Plans) -> None:
    for index, placement in enumerate(option.placement for option in by_rate[0]):
        color, marker = STYLES[placement]
        over_pct = [_over_pct(options[index], options[0]) for options in by_rate]
        style = f"{marker}-" if index else "-"
        axes.semilogx(_RATES, over_pct, style, color=color, ms=5, label=NAMES[placement])
    axes.minorticks_off()
    axes.set_xmargin(0.1)
    axes.set_xticks(_RATES, map(rounded_rate, _RATES))
