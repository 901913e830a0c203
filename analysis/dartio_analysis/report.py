"""One self-contained HTML page from result directories, with its figures also as PNG and SVG."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import jinja2

from .bottleneck import diagnose
from .breakdown import breakdown
from .comparison import find_comparison
from .figures import CHARTS, PART_COLORS, Chart, draw_comparison, save_for_page
from .grouping import grouped
from .headlines import headlines
from .labels import key_in_words, label_in_words
from .results import Result
from .units import rounded_percent

_RUNS_PER_FIGURE = 2
_ONLY_FOR_STAGING_NODES = ("block_cost", "send_cost", "send_rate", "server_cores", "server_memory")
_COMPARISON = "staged-against-direct"
_CHART_NAMES = "|".join(chart.name for chart in CHARTS)
_FIGURE_FILE = re.compile(rf"(\d+-[\w-]*-({_CHART_NAMES})|{_COMPARISON})\.(png|svg)")


@dataclass(frozen=True)
class _Run:
    directory: Path
    result: Result
    heading: str


def figure_directory(page: Path) -> Path:
    return page.with_name(f"{page.stem}-figures")


def templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("dartio_analysis"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["in_words"] = label_in_words
    return environment


def write_report(directories: Sequence[Path], page: Path) -> None:
    results = {directory: Result.read(directory) for directory in directories}
    figures = figure_directory(page)
    figures.mkdir(parents=True, exist_ok=True)
    for stale in figures.iterdir():
        if _FIGURE_FILE.fullmatch(stale.name):
            stale.unlink()

    environment = templates()
    environment.globals |= {
        "breakdown": breakdown,
        "colors": PART_COLORS,
        "diagnose": diagnose,
        "headlines": headlines,
        "inputs": _inputs,
        "percent": rounded_percent,
    }
    sections = [
        {"runs": runs, "images": list(_images(runs, figures, number))}
        for number, runs in enumerate(_comparable(results), start=1)
    ]
    comparison = find_comparison(list(results.values()))
    image = comparison and save_for_page(
        partial(draw_comparison, comparison), figures / _COMPARISON
    )
    html = environment.get_template("report.html.jinja").render(
        sections=sections, comparison=comparison, comparison_image=image
    )
    page.write_text(html, encoding="utf-8", errors="replace")


def _comparable(results: dict[Path, Result]) -> Iterator[list[_Run]]:
    """Runs of one workload, measured first, as many at a time as fit side by side."""

    def workload(directory: Path) -> str:
        scenario = results[directory].conditions.scenario
        return repr([scenario["name"], scenario["clients"], scenario["workload"]])

    for directories in grouped(results, workload).values():
        directories.sort(key=lambda d: (results[d].conditions.is_direct, not results[d].measured))
        headings = [results[directory].provenance.capitalize() for directory in directories]
        runs = [
            _Run(path, results[path], text if headings.count(text) == 1 else f"{text}: {path}")
            for path, text in zip(directories, headings, strict=True)
        ]
        for first in range(0, len(runs), _RUNS_PER_FIGURE):
            yield runs[first : first + _RUNS_PER_FIGURE]


def _images(runs: list[_Run], directory: Path, number: int) -> Iterator[tuple[Chart, str]]:
    """A chart shows only the runs that have something to show in it."""
    name = runs[0].result.conditions.name
    stem = f"{number}-{re.sub(r'[^a-z0-9]+', '-', name.lower()).strip('-')}"
    for chart in CHARTS:
        if shown := {run.heading: run.result for run in runs if chart.applies(run.result)}:
            draw = partial(chart.draw, name, shown)
            yield chart, save_for_page(draw, directory / f"{stem}-{chart.name}")


@dataclass(frozen=True)
class _Input:
    """A platform figure that a run depends on, and how far it can be trusted."""

    key: str
    value: str
    source: str

    @property
    def label(self) -> str:
        return key_in_words(f"platform.{self.key}")

    @property
    def fitted(self) -> bool:
        return self.source.lower().startswith("fitted")


def _inputs(result: Result) -> list[_Input]:
    platform = result.conditions.scenario["platform"]
    sources = dict(platform.get("sources", {}))
    if result.measured:
        source = sources["uplink"] if result.traced else "imposed by the emulation"
        return [_Input("uplink", platform["uplink"], source)]
    if "route" in platform:
        sources |= {"uplink": "the route's slowest subnet", "uplink_latency": "the route's sum"}
    unused = _ONLY_FOR_STAGING_NODES if result.conditions.is_local else ("local_server",)
    return [
        _Input(key, _in_words(key, value), sources.get(key, "no source given"))
        for key, value in platform.items()
        if key not in ("sources", *unused) and (key, value) != ("uplink_latency", "0 s")
    ]


def _in_words(figure: str, value: Any) -> str:
    if figure == "operators":
        return "; ".join(f"{name} {c['rate']}, ratio {c['ratio']}" for name, c in value.items())
    if figure == "route":
        return " > ".join(f"{s['name']} ({s['rate']}, {s['latency']})" for s in value["subnets"])
    if figure == "local_server":
        return ", ".join(f"{key} {cost}" for key, cost in value.items())
    if isinstance(value, dict):
        reach = {True: ", direct", False: ", only through servers", None: ""}[value.get("direct")]
        costs = (f"{key} {value[key]}" for key in value if key not in ("bandwidth", "direct"))
        return ", ".join([value.get("bandwidth", "unlimited"), *costs]) + reach
    return f"{value:,}" if isinstance(value, int) else str(value)
