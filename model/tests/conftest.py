import copy
import itertools
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pytest

BUILD_DIR = Path(os.environ.get("DARTIO_BUILD_DIR", Path(__file__).parents[2] / "build/test"))

# Round figures, so that a test can work out by hand what the model should say.
BASE = {
    "clients": 1,
    "clients_per_node": 1,
    "seed": 1,
    "fidelity": "full",
    "blocks_budget": 1_000_000,
    "platform": {
        "topology": "star",
        "shape": [],
        "simgrid_file": None,
        "link_bytes_per_s": None,
        "global_bytes_per_s": None,
        "uplink_latency_s": 0,
        "node_bandwidth_bytes_per_s": 1e9,
        "latency_s": 0,
        "copy_bytes_per_s": 2e9,
        "uplink_bytes_per_s": 1e8,
        "destination_bytes_per_s": None,
        "destination_read_bytes_per_s": None,
        "block_s": 0,
        "send_s": 0,
        "send_bytes_per_s": None,
        "write_bytes_per_s": None,
        "sync_s": 0,
        "sync_per_file_s": 0,
        "commit_s": 0,
        "commit_per_file_s": 0,
        "metadata_s": 0,
        "local_server": None,
    },
    "workload": {
        "restart_bytes": None,
        "steps": 1,
        "compute_s": 1,
        "jitter_fraction": 0,
        "outputs": [{"name": "restart", "size_bytes": 1_000_000, "every": 1}],
        "barrier": False,
        "communication": None,
    },
    "staging": {
        "servers": 1,
        "buffers": 16,
        "buffer_size_bytes": 1_000_000,
        "client_buffer_bytes": 1_000_000_000,
        "scheduler": "priority",
        "max_pulls": 16,
        "ack": "durable",
        "placement": "spread",
        "spare_cores": 0,
        "phase_aware": False,
        "max_defer_s": 10,
    },
    "timeline_interval_s": 1,
    "timeline_stride": 1,
}


@dataclass
class Run:
    process: subprocess.CompletedProcess
    directory: Path

    @property
    def clients(self):
        return pd.read_csv(self.directory / "clients.csv")

    @property
    def timeline(self):
        return pd.read_csv(self.directory / "timeline.csv")

    @property
    def facts(self):
        return json.loads((self.directory / "run.json").read_text())

    @property
    def makespan_s(self):
        return self.clients["finish_s"].max()


class Model:
    def __init__(self, scratch):
        self._directories = (scratch / f"run-{number}" for number in itertools.count())

    @staticmethod
    def input(**changes):
        """The base input, with each key changed in whichever section has it."""
        document = copy.deepcopy(BASE)
        sections = [document, document["platform"], document["workload"], document["staging"]]
        for key, value in changes.items():
            (section,) = (section for section in sections if key in section)
            section[key] = value
        return document

    def run_text(self, text, *flags):
        directory = next(self._directories)
        path = directory.with_suffix(".json")
        path.write_text(text)
        command = [BUILD_DIR / "bin/dartio-model", path, directory, *flags]
        return Run(subprocess.run(command, capture_output=True, text=True, timeout=120), directory)

    def _ask(self, program, *flags, **changes):
        path = next(self._directories).with_suffix(".json")
        path.write_text(json.dumps(self.input(**changes)))
        command = [BUILD_DIR / "bin" / program, path, *flags]
        return subprocess.run(command, stdout=subprocess.PIPE, check=True, timeout=120).stdout

    def estimate(self, **changes):
        return json.loads(self._ask("dartio-model", "--estimate", **changes))

    def routes(self, **changes):
        """For each rank, the links on its way to its server."""
        return [line.split() for line in self._ask("model-routes", **changes).splitlines()]

    def run(self, *flags, **changes):
        run = self.run_text(json.dumps(self.input(**changes)), *flags)
        assert (run.process.returncode, run.process.stderr) == (0, "")
        return run


@pytest.fixture
def model(tmp_path):
    return Model(tmp_path)
