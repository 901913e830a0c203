"""The shape of a network: how it is typed, and a sensible one for a number of nodes."""

import math
import re
from itertools import count

from dartio_analysis import units

Shape = tuple[int, ...]

MAX_NODES = 4_000_000
MAX_TORUS_DIMENSIONS = 6
LEVELS = {
    "dragonfly": "groups x switches per group x nodes per switch",
    "fat-tree": "pods x leaf switches per pod x nodes per leaf",
}


def parse(value: object) -> Shape:
    """Takes `25x16x24` or a list."""
    parts = _split(value) if isinstance(value, str) else value
    if not isinstance(parts, list) or not parts or not all(isinstance(p, str) for p in parts):
        raise ValueError("write it like 25x16x24 or [25, 16, 24]")
    try:
        shape = tuple(units.parse_count(part) for part in parts)
    except ValueError:
        raise ValueError("must be whole numbers, like 25x16x24 or [25, 16, 24]") from None
    if min(shape) < 1:
        raise ValueError("has a dimension below 1")
    if math.prod(shape) > MAX_NODES:
        raise ValueError(f"has room for more than {MAX_NODES:,} nodes, which is the limit")
    return shape


def _split(text: str) -> list[str]:
    if match := re.fullmatch(r"(\d{1,3}),(\d{3})", text.strip()):
        raise ValueError(
            f"'{match[0]}' could be one dimension or two; "
            f"write {match[1]}{match[2]} or {match[1]}x{int(match[2])}"
        )
    text = text.strip().strip("()")
    by_times = re.split("[xX*\N{MULTIPLICATION SIGN}]", text)
    return by_times if len(by_times) > 1 else re.split(r"[,\s]+", text)


def spell(shape: Shape) -> str:
    return "x".join(map(str, shape))


def derive(topology: str, nodes: int) -> Shape:
    """The smallest network of the textbook's proportions that holds the nodes."""
    match topology:
        case "torus":  # as near to a cube as it can be
            x = next(side for side in count(1) if side**3 >= nodes)
            y = next(side for side in count(1) if x * side**2 >= nodes)
            return x, y, math.ceil(nodes / (x * y))
        case "dragonfly":  # balanced: p nodes and p global links a switch, 2p switches a group
            p = next(p for p in count(1) if (2 * p * p + 1) * 2 * p * p >= nodes)
            return math.ceil(nodes / (2 * p * p)), 2 * p, p
        case "fat-tree":  # of switches with 2p ports, half of them facing down
            p = next(p for p in count(1) if 2 * p**3 >= nodes)
            return math.ceil(nodes / (p * p)), p, p
        case _:
            return ()
