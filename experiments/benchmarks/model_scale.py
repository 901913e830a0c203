"""The processor time and memory that dartio-model takes to replay GTC on large machines."""

import argparse
import csv
import json
import math
import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harness

CHECKPOINT_BYTES = 40_000_000
STEPS_PER_CHECKPOINT = 13
STEP_S = 8


@dataclass(frozen=True)
class Case:
    nodes: int
    topology: str  # the torus comes with a ring
    fidelity: str


@dataclass(frozen=True)
class Cost:
    fidelity: str
    seconds: float
    memory_bytes: int


def gtc(case: Case, steps: int, clients_per_server: int) -> dict[str, Any]:
    servers = math.ceil(case.nodes / clients_per_server)
    on_torus = case.topology == "torus"
    return {
        "fidelity": case.fidelity,
        "clients": case.nodes,
        "clients_per_node": 1,
        "seed": 1,
        "platform": {
            "topology": case.topology,
            "shape": [math.ceil((case.nodes + servers) ** (1 / 3))] * 3 if on_torus else [],
            "node_bandwidth_bytes_per_s": 1.1e9,
            "latency_s": 5e-6,
            "copy_bytes_per_s": 77e6,
            "uplink_bytes_per_s": 5.01e9 / 8,
            "uplink_latency_s": 0,
            "sync_s": 0,
        },
        "workload": {
            "steps": steps,
            "compute_s": STEP_S,
            "jitter_fraction": 0,
            "barrier": False,
            "communication": {"pattern": "ring", "size_bytes": 100_000_000} if on_torus else None,
            "outputs": [
                {"name": "restart", "size_bytes": CHECKPOINT_BYTES, "every": STEPS_PER_CHECKPOINT}
            ],
        },
        "staging": {
            "servers": servers,
            "placement": "spread",
            "buffers": 512,
            "buffer_size_bytes": 4_000_000,
            "client_buffer_bytes": CHECKPOINT_BYTES,
            "scheduler": "priority",
            "max_pulls": 16,
            "phase_aware": False,
            "max_defer_s": 10,
            "ack": "durable",
        },
        "timeline_interval_s": steps * STEP_S / 100,
    }


def model_program() -> str:
    return str(harness.programs("dartio-model") / "dartio-model")


def estimate(model_input: Path) -> Cost:
    command = [model_program(), str(model_input), "--estimate"]
    return Cost(**json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout))


def measure(model_input: Path, results: Path) -> Cost:
    model = model_program()
    pid = os.posix_spawn(model, [model, str(model_input), str(results)], os.environ)
    _, status, usage = os.wait4(pid, 0)
    if status != 0:
        raise SystemExit("dartio-model failed")
    fidelity = json.loads((results / "run.json").read_text())["fidelity"]
    return Cost(fidelity, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)


def check_written(results: Path, expected_bytes: int) -> None:
    with (results / "clients.csv").open() as table:
        written_bytes = sum(int(row["bytes_written"]) for row in csv.DictReader(table))
    if written_bytes != expected_bytes:
        raise SystemExit(f"the clients wrote {written_bytes} bytes, not {expected_bytes}")


def run_cases(nodes: int, steps: int, clients_per_server: int, scratch: Path) -> None:
    small, large = Case(nodes // 10, "star", "full"), Case(nodes, "star", "full")
    folded = [Case(nodes, "star", "auto"), Case(nodes * 10, "star", "auto")]
    row = "{:>10} {:<8}{:<9}{:>9}{:>9}{:>15}{:>15}".format
    print(row("nodes", "network", "fidelity", "CPU, s", "MB", "estimated, s", "estimated, MB"))
    costs = {}
    for case in (small, large, *folded, Case(nodes, "torus", "full")):
        model_input = scratch / "input.json"
        model_input.write_text(json.dumps(gtc(case, steps, clients_per_server)))
        guess = estimate(model_input)
        cost = costs[case] = measure(model_input, scratch)
        check_written(scratch, case.nodes * (steps // STEPS_PER_CHECKPOINT) * CHECKPOINT_BYTES)
        figures = [(f"{c.seconds:.1f}", c.memory_bytes // 10**6) for c in (cost, guess)]
        print(row(case.nodes, case.topology, cost.fidelity, *figures[0], *figures[1]), flush=True)
    print(
        f"Ten times the nodes at full: {costs[large].seconds / costs[small].seconds:.1f} times the "
        f"time, {costs[large].memory_bytes / costs[small].memory_bytes:.1f} times the memory."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100_000, help="also a tenth, and ten times")
    parser.add_argument("--steps", type=int, default=200)
    parser.add_argument("--clients-per-server", type=int, default=512)
    options = parser.parse_args()
    if options.nodes < 10 or options.steps < 1 or options.clients_per_server < 1:
        parser.error("needs at least 10 nodes, 1 step and 1 client per server")
    with tempfile.TemporaryDirectory(prefix="dartio-benchmark-") as scratch:
        run_cases(options.nodes, options.steps, options.clients_per_server, Path(scratch))


if __name__ == "__main__":
    main()
