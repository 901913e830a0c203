"""Names what limited a run: first what held the clients up most, then which stage caused it."""

from dataclasses import dataclass
from enum import StrEnum

import pandas as pd

from .breakdown import Part, breakdown
from .results import Result
from .units import (
    counted,
    rounded_number,
    rounded_rate,
    rounded_seconds,
    rounded_size,
)

# A stage is the limit when it is busy for this share of the time that data is on its way.
_SATURATED = 0.8
_DEFERRING = 1 - _SATURATED


class Bottleneck(StrEnum):
    COPY = "the copy into the client buffer"
    CLIENT_BUFFER = "the client buffer"
    NETWORK = "the network to the server"
    POOL = "the server's pool"
    CODEC = "compression on the server"
    UPLINK = "the uplink"
    WINDOW = "the TCP window"
    ROUTE = "the route's slowest subnet"
    DESTINATION = "the destination"
    INTERFERENCE = "interference with communication"
    SHARED_CORES = "interference by the local server"
    PROCESSOR = "the local server's processor time"
    DEFERRAL = "the pause in pulls during communication"
    ROUND_TRIPS = "the round trip for each block"
    ORDERING = "the order of writes"


@dataclass(frozen=True)
class Verdict:
    bottleneck: Bottleneck
    sentence: str


def diagnose(result: Result) -> Verdict:
    if result.conditions.is_direct:
        verdict = _direct_writes(result)
    else:
        verdict = _of_interception(result) if result.intercepted else _largest_cost(result)
    sentences = [verdict.sentence]
    if result.summary.backlog_grows:
        sentences.append(
            "The backlog grows: output comes faster than it leaves, "
            "so no buffer would hide it in a longer run."
        )
    if (load := result.summary.derive_load or 0) > 1:
        sentences.append(
            f"The operators that derive outputs fall ever further behind, though no rank waits "
            f"for them: they would have to be {rounded_number(load)} times as fast."
        )
    if result.summary.bytes_read:
        sentences.append(_restart(result))
    return Verdict(verdict.bottleneck, " ".join(sentences))


def _restart(result: Result) -> str:
    conditions, summary = result.conditions, result.summary
    bytes_per_s = summary.bytes_read / summary.restart_max_s
    limit = "the uplinks carry"
    most_bytes_per_s: float = len(result.servers) * conditions.uplink.line_bytes_per_s
    modelled = {
        "the destination gives": conditions.read_bytes_per_s,
        "the route carries": conditions.uplink.shared_bytes_per_s,
        "one stream's window allows": len(result.servers) * conditions.uplink.read_bytes_per_s,
    }
    for name, allowed_bytes_per_s in modelled.items():
        if not result.measured and allowed_bytes_per_s < most_bytes_per_s:
            limit, most_bytes_per_s = name, allowed_bytes_per_s
    return (
        f"Before the first step, the restart takes {rounded_seconds(summary.restart_max_s)} at "
        f"{rounded_rate(bytes_per_s)}, {bytes_per_s / most_bytes_per_s:.0%} of what {limit}."
    )


def _direct_writes(result: Result) -> Verdict:
    conditions, summary = result.conditions, result.summary
    busiest_bytes = result.servers["bytes_delivered"].max()
    uplink_s = busiest_bytes / min(conditions.uplink.bytes_per_s, conditions.node_bytes_per_s)
    shared_s = (
        0 if result.measured else summary.bytes_delivered / conditions.destination_bytes_per_s
    )
    bottleneck, cause = Bottleneck.DESTINATION, "its syncs and other calls take the time"
    if shared_s >= max(uplink_s, summary.wait_s / 2):
        cause = f"all ranks share its {rounded_rate(conditions.destination_bytes_per_s)}"
    elif uplink_s >= summary.wait_s / 2:
        rate = rounded_rate(busiest_bytes / uplink_s)
        ranks = counted(result.servers["clients"].max(), "rank")
        bottleneck, cause = Bottleneck.UPLINK, f"it carries {rate} for {ranks}"
    return Verdict(
        bottleneck,
        f"The bottleneck is {bottleneck}: {cause}, and with direct writes the average client "
        f"stands still for {rounded_seconds(summary.wait_s)}.",
    )


def _of_interception(result: Result) -> Verdict:
    """Intercepted writes pass none of the server's stages, by which other runs are judged."""
    causes = {
        Part.COPY: (Bottleneck.COPY, "copying into the buffer"),
        Part.WAIT: (
            Bottleneck.CLIENT_BUFFER,
            "waiting for room in the buffer, which DARTIO_BUFFER enlarges",
        ),
        Part.ORDERING: (Bottleneck.ORDERING, "start-up and calls that were not offloaded"),
    }
    parts_s = breakdown(result).parts_s
    part = max(causes, key=parts_s.__getitem__)
    bottleneck, cause = causes[part]
    return Verdict(
        bottleneck,
        f"The largest part of the overhead is {cause}: {rounded_seconds(parts_s[part])} for the "
        "average client.",
    )


def _largest_cost(result: Result) -> Verdict:
    summary = result.summary
    parts_s = breakdown(result).parts_s
    disturbed_s = parts_s[Part.INTERFERENCE]
    held_up_s = parts_s[Part.OTHERS] if summary.wait_s and summary.communicate_s else 0
    waiting_s = summary.wait_s + held_up_s
    blocked_s = max(waiting_s, summary.drain_s)

    # Behind a growing backlog, the stage that cannot keep up will outweigh all else.
    if disturbed_s > max(summary.send_s, blocked_s) and not summary.backlog_grows:
        bottleneck, cause = _interference(result)
        return Verdict(
            bottleneck,
            f"The bottleneck is {bottleneck}: {cause}, which costs the average client "
            f"{rounded_seconds(disturbed_s)}.",
        )
    if summary.send_s >= blocked_s and not summary.backlog_grows:
        waits = f"waits for {rounded_seconds(summary.wait_s)}" if summary.wait_s else "never waits"
        return Verdict(
            Bottleneck.COPY,
            f"The bottleneck is {Bottleneck.COPY}: transfers overlap computing, so the average "
            f"client copies for {rounded_seconds(summary.send_s)} and {waits}.",
        )
    if waiting_s >= summary.drain_s:
        bottleneck, evidence = _outgrown_client_buffer(result) or _slowest_stage(result)
        effect = f"the average client waits {rounded_seconds(summary.wait_s)} for buffer space"
        if held_up_s:
            effect += f", and {rounded_seconds(held_up_s)} for other clients that do"
    else:
        bottleneck, evidence = _slowest_stage(result)
        effect = f"the job waits {rounded_seconds(parts_s[Part.DRAIN])} after its last step"
    return Verdict(bottleneck, f"The bottleneck is {bottleneck}: {evidence}, so {effect}.")


def _interference(result: Result) -> tuple[Bottleneck, str]:
    if result.conditions.is_local:
        return Bottleneck.SHARED_CORES, "with no spare cores, it drains on those of the ranks"
    return Bottleneck.INTERFERENCE, "pulls slow the application's own messages"


def _outgrown_client_buffer(result: Result) -> tuple[Bottleneck, str] | None:
    """A larger buffer helps only if the stages behind it could keep up during the compute time."""
    conditions = result.conditions
    if conditions.burst_bytes <= conditions.client_buffer_bytes:
        return None
    summary, active_s = result.summary, _Stages.of_busiest_server(result).active_s
    if summary.backlog_grows or active_s > summary.compute_s + summary.communicate_s:
        return None
    return Bottleneck.CLIENT_BUFFER, (
        f"its {rounded_size(conditions.client_buffer_bytes)} cannot hold outputs of "
        f"{rounded_size(conditions.burst_bytes)}"
    )


def _slowest_stage(result: Result) -> tuple[Bottleneck, str]:
    conditions, stages = result.conditions, _Stages.of_busiest_server(result)

    def share(seconds: float) -> str:
        return f"for {min(seconds / stages.active_s, 1):.0%} of the time that data is on its way"

    limit_s = _SATURATED * stages.active_s
    rate = rounded_rate(stages.moved_bytes / stages.active_s)
    uplink_s = stages.moved_bytes / conditions.payload_bytes_per_s
    # An emulation imposes only the uplink, so the scenario's other figures say nothing about it.
    destination_s = result.summary.bytes_delivered / conditions.destination_bytes_per_s
    codec = conditions.codec
    codec_s = stages.moved_bytes / codec.server_bytes_per_s if codec and not result.measured else 0
    processor_s = (result.summary.server_cpu_s or 0) / (conditions.local_cores or 1)
    far_s, far_limit, far_evidence = _limit_of_distance(result, stages)
    if far_s >= max(limit_s, destination_s, codec_s, processor_s):
        return far_limit, far_evidence.format(share(far_s))
    if codec and codec_s >= max(limit_s, uplink_s, destination_s):
        workers = rounded_rate(codec.server_bytes_per_s)
        return Bottleneck.CODEC, f"{codec.name} runs at its full {workers} {share(codec_s)}"
    if conditions.local_cores and processor_s >= max(limit_s, uplink_s, destination_s):
        cores = counted(conditions.local_cores, "core")
        return Bottleneck.PROCESSOR, f"it keeps {cores} busy {share(processor_s)}"
    if not result.measured and destination_s >= max(limit_s, uplink_s):
        bandwidth = rounded_rate(conditions.destination_bytes_per_s)
        return Bottleneck.DESTINATION, f"it runs at its full {bandwidth} {share(destination_s)}"
    if uplink_s >= limit_s and stages.sending_s >= stages.pulling_s:
        uplink = rounded_rate(conditions.uplink.line_bytes_per_s)
        return Bottleneck.UPLINK, f"it runs at its full {uplink} {share(uplink_s)}"
    if stages.pulling_s >= max(limit_s, stages.sending_s):
        return Bottleneck.NETWORK, f"pulls run {share(stages.pulling_s)} and bring only {rate}"
    if stages.storing_s >= limit_s:
        return Bottleneck.DESTINATION, f"it is writing or syncing {share(stages.storing_s)}"
    if stages.exhausted_s >= limit_s:
        return Bottleneck.POOL, f"it has no empty buffer {share(stages.exhausted_s)}"
    if conditions.phase_aware and stages.deferring_s >= _DEFERRING * stages.active_s:
        return Bottleneck.DEFERRAL, f"requests wait and none is pulled {share(stages.deferring_s)}"
    return Bottleneck.ROUND_TRIPS, f"too little is in flight to keep any stage busy at {rate}"


def _limit_of_distance(result: Result, stages: "_Stages") -> tuple[float, Bottleneck, str]:
    """For how long the window or the route is full, and the words, with {} for that time.

    Where there is one, it is at least as narrow as the uplink.
    """
    conditions, summary = result.conditions, result.summary
    uplink, kept = conditions.uplink, conditions.codec.share if conditions.codec else 1
    if result.measured:  # an emulation has neither a long round trip nor a route
        return 0, Bottleneck.ROUTE, ""
    route_s = kept * summary.bytes_delivered / uplink.shared_bytes_per_s
    window_s = kept * stages.moved_bytes / uplink.bytes_per_s
    if uplink.window_limits(summary.servers):
        words = f"{uplink.window_in_words()}, {{}} ({uplink.remedy(summary.servers)})"
        return window_s, Bottleneck.WINDOW, words
    rate = rounded_rate(uplink.shared_bytes_per_s) if route_s else ""
    return route_s, Bottleneck.ROUTE, f"it runs at its full {rate} {{}}"


@dataclass(frozen=True)
class _Stages:
    """For how long each stage of one server was at work."""

    moved_bytes: float
    active_s: float
    pulling_s: float
    sending_s: float
    storing_s: float
    exhausted_s: float
    deferring_s: float

    @staticmethod
    def of_busiest_server(result: Result) -> "_Stages":
        samples = result.samples
        sampled = result.servers[result.servers["server"].isin(samples["server"])]
        server = sampled.sort_values("bytes_delivered").iloc[-1]
        rows = samples[samples["server"] == server["server"]]
        interval_s = rows["time_s"].diff().fillna(rows["time_s"])

        def sampled_s(condition: "pd.Series[bool]") -> float:
            return float(interval_s[condition].sum())

        undelivered = rows["bytes_pulled"] > rows["bytes_delivered"]
        queued = rows["requests"] + rows["pending"] + rows["full"] > 0
        pulling_s, sending_s = server["pull_busy_s"], server["uplink_busy_s"]
        return _Stages(
            moved_bytes=server["bytes_delivered"],
            # Samples miss bursts shorter than their interval, which the counters and clients see.
            active_s=max(
                sampled_s(queued | undelivered),
                pulling_s,
                sending_s,
                result.summary.wait_s + result.summary.drain_s,
            ),
            pulling_s=pulling_s,
            sending_s=sending_s,
            storing_s=sampled_s(rows["bytes_sent"] > rows["bytes_delivered"]),
            exhausted_s=sampled_s(rows["empty"] == 0),
            deferring_s=sampled_s(
                (rows["requests"] > 0) & (rows["pending"] == 0) & (rows["empty"] > 0)
            ),
        )
