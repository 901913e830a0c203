"""A platform's `route`. dartio-relay reads the map and chooses, as it does for a real sender."""

import os
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from dartio_analysis import units

from ..errors import InputError, RunError
from ..processes import find_program, run_to_end
from .fields import ConflictError, letters, nearest

QUERY_KEYS = ("map", "from", "to", "metric")
_METRICS = ("bandwidth", "latency", "hops")


class CrossedSubnet(BaseModel):
    name: str
    rate_bytes_per_s: int
    latency_ns: int
    wan: bool


class ChosenRoute(BaseModel):
    cost: int
    subnets: list[CrossedSubnet]


class _Answer(BaseModel):
    routes: list[ChosenRoute]


def find_routes(
    route_map: Path, subnet: str, receiver: str | None = None, metric: str = _METRICS[0]
) -> list[ChosenRoute]:
    """The one that a sender takes, and then the next best if there is one."""
    options = {"routes": route_map, "from": subnet, "to": receiver, "metric": metric}
    words = [f"--{name}={value}" for name, value in options.items() if value]
    relay = find_program("dartio-relay")  # here, for its absence is no fault of the input
    try:
        answer = run_to_end(relay, "--route", "--json", *words)
    except RunError as error:
        reason = str(error).removeprefix("dartio-relay: ")
        raise InputError(reason.replace("with --to", "with platform.route.to")) from None
    return _Answer.model_validate_json(answer).routes


def anchor_map(platform: object, directory: Path) -> None:
    """Takes the map's path from `directory`, unless an earlier call has settled it."""
    if isinstance(platform, dict) and isinstance(route := platform.get("route"), dict):
        path = route.get("map")
        if isinstance(path, str) and path.strip() and "\0" not in path:
            # Unlike pathlib, os.path does not raise over an unknown user.
            path = os.path.expanduser(path.strip())  # noqa: PTH111
            platform["route"] = route | {"map": str(directory.absolute() / path)}


def follow_map(platform: dict[str, Any]) -> None:
    """Replaces the `map`, `from` and `to` of `route` by the subnets that the route crosses."""
    route = platform.get("route")
    if not isinstance(route, dict):
        return
    query = {key: route[key] for key in QUERY_KEYS if route.get(key) is not None}
    rest = {key: value for key, value in route.items() if key not in QUERY_KEYS}
    platform["route"] = rest
    if rest.keys() - {"subnets"}:
        return  # the schema names the misspelt key, which is why another is missing
    if rest.get("subnets") is not None:
        if query:
            raise ConflictError(
                (next(iter(query)),),
                "cannot change a route whose subnets are listed; replace it all, as in "
                "platform.route={map: site.routes, from: SUBNET}",
            )
        return
    route_map, subnet, receiver, metric = _checked(query)
    try:
        chosen = find_routes(route_map, subnet, receiver, metric)[0]
    except InputError as error:
        raise ConflictError((), str(error)) from None
    platform["route"] = {"subnets": [_as_typed(crossed, route_map) for crossed in chosen.subnets]}
    if isinstance(sources := platform.get("sources") or {}, dict):
        platform["sources"] = {"route": f"the best by {metric} in {route_map.name}"} | sources


def _checked(query: dict[str, Any]) -> tuple[Path, str, str | None, str]:
    for key, value in query.items():
        if not isinstance(value, str) or not value.strip() or "\0" in value:
            raise ConflictError((key,), "takes one name")
    for key, what in (("map", "the path of a route map"), ("from", "the servers' subnet")):
        if key not in query:
            raise ConflictError((key,), f"is missing; give {what}")
    metric = query.get("metric", _METRICS[0])
    if letters(metric) not in _METRICS:
        remedy = nearest(metric, _METRICS)
        raise ConflictError(("metric",), f"'{metric[:60]}' is not known; {remedy}")
    receiver = query.get("to", "").strip() or None
    return Path(query["map"]), query["from"].strip(), receiver, letters(metric)


def _as_typed(crossed: CrossedSubnet, route_map: Path) -> dict[str, str]:
    # A map may leave latencies out, since a sender can choose without them. Within a site that
    # costs the model little, but a WAN's latency is what makes the path long.
    if crossed.wan and not crossed.latency_ns:
        raise ConflictError(
            ("map",),
            f"the route crosses the wan {crossed.name}, which has no latency in {route_map}; "
            "add half its round trip, as in latency=12ms",
        )
    return {
        "name": crossed.name,
        "rate": units.exact_rate(crossed.rate_bytes_per_s),
        "latency": units.exact_duration(crossed.latency_ns),
    }
