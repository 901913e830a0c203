"""A scenario's keys in words, for axes and tables."""

import re

_WORDS = {
    "clients": "Ranks",
    "clients_per_node": "Ranks on a node",
    "workload.compute": "Compute time of a step",
    "workload.communication.size": "Message size",
    "staging.buffers": "Buffers of a server",
    "staging.buffer_size": "Block size",
    "staging.max_pulls": "Pulls at a time",
    "staging.streams": "TCP streams",
    "staging.phase_aware": "Phase-aware pulls",
    "staging.ack": "Acknowledgement",
    "platform.latency": "Network latency",
    "platform.uplink": "Uplink of a server",
    "platform.nodes": "Nodes",
    "platform.real_nodes": "Nodes of the real machine",
    "platform.shape": "Shape of the network",
    "platform.copy_rate": "Rate of a copy in memory",
    "platform.block_cost": "Server's time for a block",
    "platform.destination.sync": "Time for a sync",
    "failures.mtbf": "Mean time between failures",
    "failures.node_mtbf": "Mean time between a node's failures",
}
_OF_AN_OUTPUT = {
    "every": "Steps between outputs of “{}”",
    "size": "Size of “{}”, for each rank",
}


def key_in_words(key: str) -> str:
    """Most keys are words already, once their section is left out."""
    output = re.fullmatch(r"workload\.outputs\.(.+)\.(\w+)", key)
    if output and output[2] in _OF_AN_OUTPUT:
        return _OF_AN_OUTPUT[output[2]].format(output[1])
    words = re.sub(r"^(workload|staging|platform)\.", "", key)
    return _WORDS.get(key) or re.sub(r"[._]", " ", words).capitalize()


def label_in_words(label: str) -> str:
    """Tables have keys among their labels, and those of the staging without their section."""
    if not label[:1].islower():
        return label
    return _WORDS.get(f"staging.{label}") or key_in_words(label)
