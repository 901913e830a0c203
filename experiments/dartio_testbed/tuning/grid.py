"""The candidates: every combination of a few values for each key. See docs/reference/tuning.md."""

import itertools
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from decimal import ROUND_CEILING, Context
from typing import Any

from dartio_analysis.uplink import MAX_STREAMS

from ..errors import InputError
from ..scenario import vary
from ..scenario.loading import load, placement_of
from ..scenario.schema import Scenario
from ..scenario.workload import Workload
from .bounds import LinkKind, busiest_links, bytes_by_step, bytes_per_step

KEYS = (
    "servers",
    "client_buffer",
    "streams",
    "buffers",
    "buffer_size",
    "scheduler",
    "max_pulls",
    "phase_aware",
)
COMPUTE = "workload.compute"
MAX_CANDIDATES_PER_WORKLOAD = 2_000_000
MAX_WORKLOADS = 5000

_LEAST_BYTES, _MOST_BLOCK_BYTES, _MOST_CLIENT_BYTES = 2**12, 2**30, 2**40
_LEAST_BUFFERS, _MOST_BUFFERS = 8, 2**20
_VALUES_OF_A_RANGE = 64
_STREAMS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48)
# What fits any platform's memory and shape, and so stands in for a value yet to be found.
_SMALLEST = {"servers": "1", "buffers": "1", "buffer_size": "4KiB", "client_buffer": "4KiB"}


@dataclass(frozen=True)
class Grid:
    base: Scenario
    chosen: Mapping[str, Sequence[Any]]  # the staging values that the command line gives
    varied: Mapping[str, Sequence[int]]  # the workload's keys and values
    operators_pinned: bool = False

    def workloads(self) -> list[Scenario]:
        """The most output for each second of computing comes first."""
        scenarios = [
            with_workload(self.base, dict(zip(self.varied, values, strict=True)))
            for values in itertools.product(*self.varied.values())
        ]
        return sorted(scenarios, key=lambda s: -bytes_per_step(s.workload) / s.workload.compute)

    def axes(self, scenario: Scenario) -> dict[str, Sequence[Any]]:
        """Of two candidates that cost the same, the one whose values come first is chosen."""
        own = scenario.staging
        sizes = self.chosen.get("buffer_size") or _buffer_sizes(scenario, self.chosen)
        usual: dict[str, Sequence[Any]] = {
            "servers": server_counts(scenario),
            "client_buffer": client_buffers(scenario, most_client_buffer(scenario)),
            "streams": stream_counts(scenario),
            "buffers": _buffer_counts(scenario, min(sizes)),
            "buffer_size": sizes,
            "scheduler": _unique([own.scheduler, "priority", "fifo", "round-robin"]),
            "max_pulls": _unique([own.max_pulls, 16, 4, 1]),
            # Without a communication phase there is nothing to be aware of.
            "phase_aware": [False, True] if scenario.workload.communication else [False],
        }
        axes = {key: self.chosen.get(key, usual[key]) for key in KEYS}
        _refuse_past(MAX_CANDIDATES_PER_WORKLOAD, axes.values(), "staging configurations")
        memory = scenario.platform.server_memory
        if memory and min(axes["buffers"]) * min(sizes) > memory:
            raise InputError(
                "--vary: every pool is more than platform.server_memory; add a smaller one"
            )
        return axes


def read_grid(reference: str, settings: Sequence[str], options: Sequence[str]) -> Grid:
    variations = vary.parse(options, settings)
    _refuse_without_staging_nodes(reference, settings)
    pinned = [key for key in KEYS if f"staging.{key}" in vary.set_keys(settings)]
    base = load_for_search(reference, settings, _SMALLEST)
    fitting = [*settings, *_stand_ins(settings, _SMALLEST)]

    chosen: dict[str, Sequence[Any]] = {key: [getattr(base.staging, key)] for key in pinned}
    varied: dict[str, Sequence[int]] = {}
    for variation in variations:
        key, staging_key = variation.key, variation.key.removeprefix("staging.")
        points = [vary.load_point(reference, fitting, {key: text}) for text in variation.values]
        if staging_key in KEYS:
            values = [getattr(point.staging, staging_key) for point in points]
            chosen[staging_key] = _values(variation, values)
        elif key in _workload_values(base.workload):
            varied[key] = _values(variation, [_workload_values(p.workload)[key] for p in points])
        else:
            raise InputError(
                f"--vary {key}: tune varies only {', '.join(_workload_values(base.workload))} and "
                f"staging's {', '.join(KEYS)}; use dartio sweep for other keys"
            )
    _refuse_past(MAX_WORKLOADS, varied.values(), "workloads")
    return Grid(base, chosen, varied, "staging.operators" in vary.set_keys(settings))


def load_for_search(reference: str, settings: Sequence[str], searched: Iterable[str]) -> Scenario:
    """The scenario, whether or not its own values of the `searched` staging keys fit."""
    stand_ins = _stand_ins(settings, searched)
    try:
        return load(reference, [*settings, *stand_ins])
    except InputError as error:
        origin, _, message = str(error).partition(": ")
        if origin.removeprefix("--set ") in stand_ins:
            raise InputError(f"{reference}: has no room for the least {message}") from None
        raise


def _stand_ins(settings: Sequence[str], searched: Iterable[str]) -> list[str]:
    pinned = vary.set_keys(settings)
    return [f"staging.{key}={_SMALLEST[key]}" for key in searched if f"staging.{key}" not in pinned]


def _refuse_without_staging_nodes(reference: str, settings: Sequence[str]) -> None:
    """Before anything else is checked, for the search would replace values that do not fit."""
    if (placement := placement_of(reference, settings)) in ("local", "none"):
        raise InputError(
            f"{reference}: staging.placement is {placement}, and tune chooses only among staging "
            "nodes; tune those with --set staging.placement=spread, or use dartio sweep"
        )


def with_staging(scenario: Scenario, **values: Any) -> Scenario:
    return scenario.model_copy(update={"staging": scenario.staging.model_copy(update=values)})


def with_workload(scenario: Scenario, values: Mapping[str, int]) -> Scenario:
    workload = scenario.workload
    outputs = [
        output.model_copy(update={"every": values.get(every_key(output.name), output.every)})
        for output in workload.outputs
    ]
    changes = {"compute": values.get(COMPUTE, workload.compute), "outputs": outputs}
    return scenario.model_copy(update={"workload": workload.model_copy(update=changes)})


def workload_value(scenario: Scenario, key: str) -> int:
    return _workload_values(scenario.workload)[key]


def server_counts(scenario: Scenario) -> list[int]:
    platform, most = scenario.platform, scenario.compute_nodes
    if platform.shape:
        most = min(most, math.prod(platform.shape) - scenario.compute_nodes)
    counts = [1]
    while counts[-1] < most:
        counts.append(counts[-1] + max(1, counts[-1] // 16))
    if platform.destination.bandwidth:  # the fewest that fill the destination
        wide = with_staging(scenario, streams=MAX_STREAMS)
        links = (link for link in busiest_links(wide, 1) if link.kind != LinkKind.DESTINATION)
        server_bytes_per_s = min(link.bytes_per_s for link in links)
        counts.append(int(-(-platform.destination.bandwidth // server_bytes_per_s)))
    return sorted({min(count, most) for count in counts})


def stream_counts(scenario: Scenario) -> list[int]:
    uplink = scenario.uplink
    if math.isinf(uplink.stream_bytes_per_s):  # so the model cannot tell one count from another
        return [uplink.streams]
    most = min(uplink.streams_to_fill(servers=1), MAX_STREAMS)
    return [*(count for count in _STREAMS if count < most), most]


def burst_bytes(scenario: Scenario) -> int:
    """The most that a client writes after one step."""
    return int(bytes_by_step(scenario.workload).max())


def most_client_buffer(scenario: Scenario) -> int:
    spare = scenario.platform.spare_memory
    return min(_MOST_CLIENT_BYTES, spare // scenario.clients_on_a_node if spare else 2**63)


def client_buffers(scenario: Scenario, most_bytes: int = _MOST_CLIENT_BYTES) -> list[int]:
    burst = burst_bytes(scenario)
    sizes = [round_up(burst * factor) for factor in (0.25, 0.5, 0.75, 2, 4)]
    sizes += [burst, max(output.size for output in scenario.workload.outputs)]
    return sorted({min(max(size, _LEAST_BYTES), most_bytes) for size in sizes})


def round_up(number: float) -> int:
    """To three significant digits."""
    return math.ceil(Context(prec=3, rounding=ROUND_CEILING).create_decimal(f"{number:.12g}"))


def _buffer_sizes(scenario: Scenario, chosen: Mapping[str, Sequence[Any]]) -> list[int]:
    """Powers of two that cut the largest output into at most 16 blocks, and at most 4."""
    largest = max(output.size for output in scenario.workload.outputs)
    most = min(_MOST_BLOCK_BYTES, max(chosen.get("client_buffer", [most_client_buffer(scenario)])))
    if memory := scenario.platform.server_memory:
        most = min(most, memory // min(chosen.get("buffers", [_LEAST_BUFFERS])))
    most = 2 ** (max(most, _LEAST_BYTES).bit_length() - 1)
    sizes = [2 ** (max(largest // blocks, 2**16) - 1).bit_length() for blocks in (16, 4)]
    return sorted({min(size, most) for size in sizes})


def _buffer_counts(scenario: Scenario, least_size_bytes: int) -> list[int]:
    counts = [_LEAST_BUFFERS, 32, 128]
    if scenario.staging.ack == "staged":  # only then does the pool stand in for client memory
        while counts[-1] * least_size_bytes < scenario.clients * burst_bytes(scenario):
            counts.append(4 * counts[-1])
    memory = scenario.platform.server_memory
    most = min(_MOST_BUFFERS, memory // least_size_bytes if memory else 2**63)
    return sorted({min(count, most) for count in counts})


def _values(variation: vary.Variation, values: list[Any]) -> list[Any]:
    if not all(type(value) is int for value in values):
        if variation.is_range:
            raise InputError(f"--vary {variation.key}: has no order; list its values, as in A,B")
        return _unique(values)
    if not variation.is_range:
        return sorted(set(values))
    low, high = sorted(values)
    if high - low < _VALUES_OF_A_RANGE:
        return list(range(low, high + 1))
    # Sizes and pools are searched in doublings: their effect is coarse, and their axes multiply.
    fine = variation.key == "staging.servers" or variation.key.startswith("workload.")
    steps = _VALUES_OF_A_RANGE - 1 if fine else math.ceil(math.log2(high / low))
    inner = (round_up(low * (high / low) ** (step / steps)) for step in range(1, steps))
    return sorted({low, high, *(min(value, high) for value in inner)})


def _workload_values(workload: Workload) -> dict[str, int]:
    return {COMPUTE: workload.compute} | {
        every_key(out.name): out.every for out in workload.outputs
    }


def every_key(output_name: str) -> str:
    return f"workload.outputs.{output_name}.every"


def _unique(values: Iterable[Any]) -> list[Any]:
    return list(dict.fromkeys(values))


def _refuse_past(limit: int, axes: Iterable[Sequence[Any]], what: str) -> None:
    if (count := math.prod(map(len, axes))) > limit:
        raise InputError(
            f"--vary: comes to {count:,} {what}, and the limit is {limit:,}; narrow the ranges"
        )
