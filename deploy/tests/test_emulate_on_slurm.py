"""dartio emulate --on slurm."""

import json
import os
import signal

import pandas as pd
import pytest
import yaml

NAME = 'it\'s "a" $(touch x);`y` %j'
OUTPUT = "a b -rf"  # as awkward as an output's name may be


def emulate(cluster, steps=2):
    """Five clients, four to a node, on two servers: one node's clients use both."""
    scenario = {
        "name": NAME,
        "clients": 5,
        "clients_per_node": 4,
        "platform": "laptop",
        "workload": {
            "steps": steps,
            "compute": "50 ms",
            "barrier": True,
            "outputs": [{"name": OUTPUT, "size": "100 kB", "every": 1}],
        },
        "staging": {"servers": 2, "buffers": 4, "buffer_size": "64 kB", "client_buffer": "1 MB"},
    }
    (cluster.home / "run.yaml").write_text(yaml.safe_dump(scenario))
    return ["dartio", "emulate", "run.yaml", "--on=slurm", "-o", "out", "--keep-files", NAME]


def press_ctrl_c(run):
    os.killpg(run.pid, signal.SIGINT)
    assert run.communicate(timeout=60)[1].endswith("dartio: interrupted\n")


def steps_by_node(cluster):
    """What runs where, like {"n1": ["client-0"]}."""
    found = {}
    for line in cluster.jobs("--steps", fields="%N %j"):
        node, name = line.split()
        if name.startswith("dartio-"):
            found.setdefault(node, []).append(name.split("-", 2)[2])
    return {node: sorted(names) for node, names in found.items()}


@pytest.mark.parametrize(
    "within",
    [[], ["salloc", "--nodes=5", "--ntasks-per-node=2"]],
    ids=["from a login node", "in an allocation"],
)
def test_a_scenario_runs_in_one_job(cluster, within):
    earlier = cluster.jobs("--states=all")
    cluster.run(*within, *emulate(cluster))

    summary = json.loads((cluster.home / "out/summary.json").read_text())
    assert (summary["kind"], summary["bytes_delivered"]) == ("emulated", 5 * 2 * 100_000)
    assert list(pd.read_csv(cluster.home / "out/clients.csv").server) == [0, 0, 0, 1, 1]
    assert len(list((cluster.home / NAME / OUTPUT).glob("[0-9]*/[0-9]*"))) == 5 * 2
    assert {path.name for path in cluster.home.iterdir()} == {"run.yaml", "out", NAME}
    assert len(set(cluster.jobs("--states=all")) - set(earlier)) == 1
    cluster.until(lambda: not cluster.jobs())


def test_each_part_has_its_node_and_ctrl_c_ends_the_job(cluster):
    run = cluster.start(*emulate(cluster, steps=10_000))
    cluster.until(lambda: (cluster.home / NAME / OUTPUT).exists())
    assert steps_by_node(cluster) == {
        "n1": ["client-0", "client-1"],
        "n2": ["client-2"],
        "n3": ["server-0"],
        "n4": ["server-1"],
        "n5": ["receiver-0"],
    }
    sockets = cluster.run("ss", "--no-header", "-ltnp").stdout.splitlines()
    daemons = [line for line in sockets if "dartio-server" in line or "dartio-receiver" in line]
    hosts = {line.split()[3].rpartition(":")[0] for line in daemons}
    assert hosts == {"127.0.0.13", "127.0.0.14", "127.0.0.15"}
    press_ctrl_c(run)
    assert not cluster.jobs("--states=pending,running")
    assert not (cluster.home / "out").exists()


def test_local_servers_run_on_the_nodes_of_their_ranks(cluster):
    run = cluster.start(*emulate(cluster, steps=10_000), "--provider=local")
    cluster.until(lambda: (cluster.home / NAME / OUTPUT).exists())
    assert steps_by_node(cluster) == {
        "n1": ["client-0", "server-0"],
        "n2": ["client-1", "server-1"],
    }
    press_ctrl_c(run)


def test_a_scenario_with_local_servers_needs_only_its_compute_nodes(cluster):
    cluster.run("salloc", "--nodes=2", *emulate(cluster), "--provider=local")
    servers = pd.read_csv(cluster.home / "out/servers.csv")
    assert list(servers.bytes_delivered) == [4 * 2 * 100_000, 2 * 100_000]


def test_ctrl_c_takes_a_waiting_job_out_of_the_queue(cluster):
    cluster.run("salloc", "--no-shell", "--nodes=1")
    run = cluster.start(*emulate(cluster))
    while "queued and waiting" not in (line := run.stderr.readline()):
        assert line
    press_ctrl_c(run)
    assert cluster.jobs(fields="%T") == ["RUNNING"]


def test_too_small_an_allocation_is_refused(cluster):
    refusal = cluster.run("salloc", "--nodes=4", *emulate(cluster), status=2).stderr
    assert "needs 5 nodes (2 for clients, 2 for servers, 1 for the receiver)" in refusal
