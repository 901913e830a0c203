"""What the protocol core does under load."""

import random

import pytest
from pytest import approx

MB = 1_000_000
SCHEDULERS = ["fifo", "round-robin", "priority"]
NETWORKS = [
    {"topology": "star"},
    {"topology": "torus", "shape": [4, 2, 2]},
    {"topology": "dragonfly", "shape": [4, 2, 2]},
    {"topology": "fat-tree", "shape": [4, 2, 2]},
]


@pytest.mark.parametrize("scheduler", SCHEDULERS)
@pytest.mark.parametrize("share_of_knee", [0.5, 0.9, 1.1, 2])
def test_a_step_takes_the_longer_of_computing_and_streaming(model, share_of_knee, scheduler):
    """The overlap test of Docan 2008, section 6.2."""
    clients, block_bytes, stream_block_s, copy_bytes_per_s = 128, 4 * MB, 0.034, 77e6
    knee_s = clients * stream_block_s
    compute_s = share_of_knee * knee_s

    def last_step_ends_s(steps):
        table = model.run(
            clients=clients,
            node_bandwidth_bytes_per_s=1.1e9,
            latency_s=5e-6,
            copy_bytes_per_s=copy_bytes_per_s,
            uplink_bytes_per_s=block_bytes / stream_block_s,
            steps=steps,
            compute_s=compute_s,
            outputs=[{"name": "block", "size_bytes": block_bytes, "every": 1}],
            buffers=128,
            buffer_size_bytes=block_bytes,
            client_buffer_bytes=block_bytes,
            scheduler=scheduler,
        ).clients
        return table.finish_s - table.drain_s

    step_s = (last_step_ends_s(50) - last_step_ends_s(10)) / 40
    expected_s = max(compute_s + block_bytes / copy_bytes_per_s, knee_s)
    assert list(step_s) == approx([expected_s] * clients, rel=0.02)


def random_scenario(seed):
    draw = random.Random(seed)
    clients, block_bytes = draw.randint(1, 12), draw.choice([4096, 4097, 65_537, MB])
    sizes = [0, 1, block_bytes - 1, block_bytes, block_bytes + 1, draw.randint(2, 9 * block_bytes)]
    buffers = [max(4096, block_bytes // 3), block_bytes, draw.randint(1, 20) * block_bytes + 7]
    return {
        "seed": seed,
        "scheduler": SCHEDULERS[seed % 3],
        "ack": ["durable", "staged"][seed % 2],
        "clients": clients,
        "clients_per_node": draw.randint(1, 4),
        "servers": draw.randint(1, min(clients, 3)),
        "latency_s": draw.choice([0, 5e-6, 1e-2]),
        "uplink_bytes_per_s": draw.choice([1e5, 1e8, 1e11]),
        "destination_bytes_per_s": draw.choice([None, 7e4, 1.5e8]),
        "sync_s": draw.choice([0, 0.002, 0.3]),
        "steps": draw.randint(1, 8),
        "compute_s": draw.choice([0, 1e-4, 1]),
        "jitter_fraction": draw.choice([0, 0.05, 1]),
        "outputs": [
            {"name": f"out{index}", "size_bytes": draw.choice(sizes), "every": draw.randint(1, 3)}
            for index in range(draw.randint(1, 4))
        ],
        "buffers": draw.choice([1, 2, 5, 64]),
        "buffer_size_bytes": block_bytes,
        "client_buffer_bytes": draw.choice(buffers),
        "max_pulls": draw.choice([1, 3, 16]),
        "timeline_interval_s": 7.3,
        "uplink_latency_s": draw.choice([0, 0.02]),
        "barrier": draw.random() < 0.3,
        "communication": draw.choice([None, {"pattern": "ring", "size_bytes": block_bytes}]),
        "phase_aware": draw.random() < 0.5,
        "max_defer_s": draw.choice([0, 1e-4, 10]),
        "placement": draw.choice(["spread", "packed"]),
        "link_bytes_per_s": draw.choice([None, 3e8]),
        **draw.choice(NETWORKS),
    }


def with_local_servers(scenario):
    rates = {"direct_bytes_per_s": 4e9, "cached_bytes_per_s": 1e8}
    return scenario | {
        "placement": "local",
        "servers": -(-scenario["clients"] // scenario["clients_per_node"]),
        "spare_cores": int(scenario["seed"] % 4 == 3),
        "local_server": rates | {"block_s": 1e-4, "sync_s": 3e-4, "file_s": 2e-3},
    }


@pytest.mark.parametrize("seed", range(76))
def test_bytes_buffers_and_time_are_conserved(model, seed):
    is_local = seed >= 60
    scenario = with_local_servers(random_scenario(seed)) if is_local else random_scenario(seed)
    run = model.run(**scenario)
    clients, timeline = run.clients, run.timeline
    sizes = [
        output["size_bytes"]
        for output in scenario["outputs"]
        for _ in range(scenario["steps"] // output["every"])
    ]

    assert list(clients.bytes_written) == [sum(sizes)] * scenario["clients"]
    nodes = clients["rank"] // scenario["clients_per_node"]
    shares = clients["rank"] * scenario["servers"] // len(clients)
    assert list(clients.server) == list(nodes if is_local else shares)
    phases = ["compute_s", "interference_s", "communicate_s", "wait_s", "send_s", "drain_s"]
    assert list(clients[phases].sum(axis=1)) == approx(list(clients.finish_s), abs=1e-9)
    lost_s = clients.groupby("server").interference_s.sum()
    assert lost_s.max() <= run.facts.get("server_cpu_s", 0) * (1 + 1e-4)

    last, served = timeline.groupby("server").last(), clients.groupby("server").size()
    for counter in ("bytes_pulled", "bytes_sent", "bytes_delivered"):
        assert list(last[counter]) == list(served * sum(sizes))
    assert list(last.streams_committed) == list(served * len(sizes))
    assert (last.time_s == run.makespan_s).all()

    assert (timeline["empty"] + timeline.pending + timeline.full == scenario["buffers"]).all()
    assert (timeline.pending <= scenario["max_pulls"]).all()
    assert (timeline.bytes_pulled >= timeline.bytes_sent).all()
    assert (timeline.bytes_sent >= timeline.bytes_delivered).all()
    assert (last.bytes_sent <= scenario["uplink_bytes_per_s"] * (last.uplink_busy_s + 1e-9)).all()
    if scenario["destination_bytes_per_s"]:
        assert last.bytes_sent.sum() <= scenario["destination_bytes_per_s"] * run.makespan_s


@pytest.mark.parametrize("ack", ["durable", "staged"])
def test_a_stream_may_outgrow_the_window_of_requests(model, ack):
    outputs = [{"name": "restart", "size_bytes": 2000 * 4096, "every": 1}]
    run = model.run(outputs=outputs, buffer_size_bytes=4096, ack=ack, latency_s=5e-6)
    assert run.clients.drain_s[0] == approx(2000 * 4096 / 1e8, rel=0.01)


def test_a_client_with_too_many_unfinished_streams_waits(model):
    outputs = [{"name": "probe", "size_bytes": 1, "every": 1}]
    run = model.run(outputs=outputs, steps=17_000, compute_s=0, sync_s=1)
    assert run.clients.wait_s[0] > 0
    assert run.timeline.streams_committed.iloc[-1] == 17_000


@pytest.mark.parametrize("buffers", [8, 1024])
def test_priority_lets_small_frequent_outputs_overtake_a_large_one(model, buffers):
    def committed_during_backlog(scheduler):
        # The restart files of step 20 keep the uplink busy from about 2 s to 10 s.
        timeline = model.run(
            clients=4,
            steps=39,
            compute_s=0.1,
            outputs=[
                {"name": "probe", "size_bytes": 10_000, "every": 1},
                {"name": "restart", "size_bytes": 200 * MB, "every": 20},
            ],
            buffers=buffers,
            scheduler=scheduler,
            timeline_interval_s=0.1,
        ).timeline
        assert timeline.time_s.iloc[-1] == approx(10.1, abs=0.05)
        return timeline.streams_committed[timeline.time_s <= 4.1].iloc[-1]

    # The last probes are closed at 4 s.
    assert committed_during_backlog("priority") == 4 * 39
    assert committed_during_backlog("fifo") == 4 * 20


def test_the_same_input_gives_identical_files(model):
    def files(seed):
        outputs = [{"name": "restart", "size_bytes": 3 * MB + 1, "every": 2}]
        run = model.run(
            seed=seed,
            clients=60,
            clients_per_node=4,
            servers=3,
            steps=6,
            jitter_fraction=0.01,
            outputs=outputs,
            destination_bytes_per_s=2e8,
            sync_s=0.002,
            topology="torus",
            shape=[3, 3, 2],
            communication={"pattern": "ring", "size_bytes": 10 * MB},
            timeline_interval_s=0.1,
        )
        return {path.name: path.read_bytes() for path in run.directory.iterdir()}

    assert files(1).keys() == {"activity.csv", "clients.csv", "timeline.csv", "run.json"}
    assert files(1) == files(1)
    assert files(1) != files(2)
