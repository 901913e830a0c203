"""The default scheduler against fifo, on an uplink that cannot keep up."""

import random

import pytest


def overload(seed):
    """Equal streams, in client buffers that hold about one of them."""
    draw = random.Random(seed)
    clients, size_bytes = draw.randint(60, 200), draw.randint(3, 24) * 1_000_000
    return {
        "seed": seed,
        "clients": clients,
        "steps": 8,
        "compute_s": 10,
        "jitter_fraction": draw.choice([0.001, 0.02, 0.1]),
        "outputs": [{"name": "restart", "size_bytes": size_bytes, "every": 1}],
        "uplink_bytes_per_s": clients * size_bytes / 10 / draw.uniform(1.1, 2),
        "buffer_size_bytes": draw.choice([1, 2, 4]) * 1_000_000,
        "client_buffer_bytes": int(size_bytes * draw.choice([1, 1, 0.75, 1.5])),
    }


@pytest.mark.parametrize("seed", range(12))
def test_equal_streams_are_served_as_by_fifo(model, seed):
    default, fifo = (model.run(scheduler=name, **overload(seed)) for name in ("priority", "fifo"))
    assert default.makespan_s <= 1.01 * fifo.makespan_s
    assert default.clients["wait_s"].max() <= 1.2 * fifo.clients["wait_s"].max()
