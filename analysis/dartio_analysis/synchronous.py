"""What the outputs would cost without staging: the yardstick for a run's slowdown."""

from dataclasses import replace

import numpy as np

from .conditions import Conditions


def blocked_s(conditions: Conditions, clients: int, clients_per_server: int) -> float:
    """How much longer the run would take if a step's output had to be durable before the next.

    Every doubt is settled in favour of synchronous writes, so that staging is never flattered.
    """
    if conditions.is_local:  # whose uplink is all that limits a node, as it is for its server
        conditions = replace(conditions, node_bytes_per_s=conditions.uplink.line_bytes_per_s)
    step_bytes = np.zeros(conditions.steps + 1)
    for size_bytes, every in conditions.outputs:
        step_bytes[every::every] += size_bytes
    steps = np.unique(
        np.concatenate(
            [np.arange(every, len(step_bytes), every) for _, every in conditions.outputs]
        )
    )

    # Jitter lets early clients write while late ones compute, since they last stood in line.
    drifting_steps = 1 if conditions.barrier else np.diff(steps, prepend=0)
    head_start_s = 2 * conditions.jitter_s * drifting_steps
    own_bytes_per_s = min(
        conditions.node_bytes_per_s,
        conditions.uplink.line_bytes_per_s,
        conditions.destination_bytes_per_s,
        conditions.uplink.shared_bytes_per_s,
    )
    seconds_per_byte = _seconds_per_byte_of_each(conditions, clients, clients_per_server)
    transfer_s = np.maximum(
        step_bytes[steps] * seconds_per_byte - head_start_s,
        step_bytes[steps] / own_bytes_per_s,
    )
    return float(transfer_s.sum() + len(steps) * (2 * conditions.latency_s + conditions.sync_s))


def _seconds_per_byte_of_each(conditions: Conditions, clients: int, per_server: int) -> float:
    """The time in which every client can write one byte."""
    per_node = conditions.clients_per_node
    per_uplink = per_node if conditions.direct else per_server
    return max(
        per_node / conditions.node_bytes_per_s,
        per_uplink / min(conditions.uplink.line_bytes_per_s, conditions.node_bytes_per_s),
        clients / conditions.destination_bytes_per_s,
        clients / conditions.uplink.shared_bytes_per_s,
    )
