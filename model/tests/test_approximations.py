"""Sampled groups and coarse blocks, against running every client and every block."""

import random

import pytest
from pytest import approx

MB = 1_000_000
LOADS = [0.3, 0.9, 1.1, 3]  # what the servers are offered, over what they can drain
LOCAL_SERVER = {
    "direct_bytes_per_s": 8e9,
    "cached_bytes_per_s": 2e9,
    "block_s": 2e-5,
    "sync_s": 1e-4,
    "file_s": 1e-3,
}


def loaded(draw, seed, clients, servers, size_bytes):
    """In half the cases it is the shared destination that carries the load."""
    drain_bytes_per_s = clients / servers * size_bytes / 2 / LOADS[seed % 4]
    shared = seed // 4 % 2
    return {
        "seed": seed,
        "clients": clients,
        "servers": servers,
        "steps": 6,
        "outputs": [
            {"name": "restart", "size_bytes": size_bytes, "every": 2},
            {"name": "probe", "size_bytes": 5000, "every": 3},
        ],
        "node_bandwidth_bytes_per_s": 10 * drain_bytes_per_s,
        "uplink_bytes_per_s": drain_bytes_per_s * (2 if shared else 1),
        "destination_bytes_per_s": drain_bytes_per_s * servers if shared else None,
        "jitter_fraction": draw.choice([0.02, 0.2]),
        "barrier": draw.choice([True, True, False]),
        "latency_s": 2e-6,
        "sync_s": 0.02,
        "scheduler": draw.choice(["fifo", "priority"]),
        "ack": draw.choice(["durable", "staged"]),
        "client_buffer_bytes": round(size_bytes * draw.choice([0.4, 1.01, 2.5])),
    }


def many_groups(seed):
    draw = random.Random(seed)
    per_server = draw.choice([4, 30, 200])
    servers = 3000 // per_server
    scenario = loaded(draw, seed, 3000 + draw.choice([0, 7]), servers, 2 * MB)
    if per_server == 4:
        placement = {"placement": "local", "clients_per_node": 4, "local_server": LOCAL_SERVER}
        return scenario | placement | {"clients": 3000}
    network = {"topology": "dragonfly", "shape": [25, 32, 4], "buffers": 8}
    return scenario | network | {"node_bandwidth_bytes_per_s": 1e11}


def many_blocks(seed):
    draw = random.Random(seed)
    scenario = loaded(draw, seed, 32, 2, draw.randint(150 * MB, 200 * MB))
    scenario |= {"buffer_size_bytes": 2**17, "buffers": draw.choice([8, 64, 1024])}
    if LOADS[seed % 4] > 1:  # with more than its window of 256 blocks, nothing would be merged
        scenario["client_buffer_bytes"] = draw.choice([100, 256]) * 2**17
    costs = [
        {},
        {"block_s": 2e-5, "send_s": 2e-5, "write_bytes_per_s": 5e9, "uplink_latency_s": 0.001},
        {"placement": "local", "clients_per_node": 16, "local_server": LOCAL_SERVER},
    ]
    return scenario | costs[seed % 3]


def figures(run):
    clients = run.clients
    return {
        "makespan": run.makespan_s,
        "lost": run.makespan_s - run.facts["baseline_s"],
        "wait": clients.wait_s.mean(),
        "interference": clients.interference_s.mean(),
        "lag": clients.commit_lag_max_s.max(),
    }


SEEDS = [1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (0, *range(3, 12)))]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(("draw", "fidelity"), [(many_groups, "sampled"), (many_blocks, "coarse")])
def test_an_approximation_agrees_with_full(model, draw, fidelity, seed):
    full, short = model.run(**draw(seed)), model.run(**draw(seed), fidelity="auto", blocks_budget=0)
    assert (full.facts["fidelity"], short.facts["fidelity"]) == ("full", fidelity)
    columns = ["rank", "server", "bytes_written"]
    assert short.clients[columns].equals(full.clients[columns])
    pool = short.timeline[["empty", "pending", "full"]].sum(axis="columns")
    assert set(pool) == {model.input(**draw(seed))["staging"]["buffers"]}

    references = [figures(full)]
    if fidelity == "coarse" and LOADS[seed % 4] > 1:
        # Here `full` itself jumps when a file needs one more refill of the buffer. Merging leaves
        # up to a block of the buffer unused, so the result may be that of a buffer so much smaller.
        scenario = draw(seed)
        scenario["client_buffer_bytes"] -= scenario["outputs"][0]["size_bytes"] // 100
        references.append(figures(model.run(**scenario)))
    for name, found in figures(short).items():
        expected = [reference[name] for reference in references]
        nearest = min(max(found, min(expected)), max(expected))
        share = 0.02 if name == "makespan" else 0.05
        assert found == approx(nearest, rel=share, abs=0.005 * full.makespan_s), name


LARGE = {
    "fidelity": "auto",
    "clients": 10_000,
    "servers": 100,
    "steps": 10,
    "compute_s": 1000,
    "jitter_fraction": 0.02,
    "barrier": True,
    "outputs": [{"name": "restart", "size_bytes": 500 * MB, "every": 1}],
}
NARROW_LINKS = {"topology": "torus", "shape": [30, 30, 30], "link_bytes_per_s": 1e8}


@pytest.mark.parametrize(
    ("changes", "fidelity"),
    [
        ({}, "sampled+coarse"),
        ({"fidelity": "full"}, "full"),
        ({"blocks_budget": 10**8}, "full"),
        ({"blocks_budget": 10**7}, "sampled"),
        ({"jitter_fraction": 0}, "folded"),
        ({"jitter_fraction": 0, "steps": 100}, "folded+coarse"),
        ({"servers": 4, "compute_s": 20_000}, "coarse"),
        (NARROW_LINKS, "coarse"),
        ({"communication": {"pattern": "ring", "size_bytes": 1}}, "full"),
        ({"scheduler": "round-robin"}, "sampled"),
        ({"client_buffer_bytes": 7 * MB}, "sampled"),
        ({"sync_per_file_s": 0.001, "sync_s": 0.01}, "sampled"),
        ({"sync_per_file_s": 0.001, "sync_s": 0.1}, "sampled+coarse"),
        ({"latency_s": 2}, "sampled"),
        ({"compute_s": 400}, "sampled"),
        ({"compute_s": 400, "client_buffer_bytes": 256 * MB}, "sampled+coarse"),
    ],
)
def test_auto_approximates_only_what_is_large_and_allows_it(model, changes, fidelity):
    assert model.estimate(**LARGE | changes)["fidelity"] == fidelity
