"""Parallel HDF5, MPI-IO and ADIOS2 write what they would without the cache, and are offloaded.

With -s, the tests print each share.
"""

import re
from pathlib import Path

import pytest
from cache_nodes import Nodes
from intercepting import PROGRAMS
from mishaps import Namespace
from mpi_jobs import RANKS, Job, Program, build_bp5_steps, on_nodes, require
from restarts import VALUES, bp5_line, read_bp5
from rig import delivered

pytestmark = [pytest.mark.slow, pytest.mark.unsanitized]

DEBIAN_PYTHON = "/usr/bin/python3"
DEBIAN_H5PY_MPI = Path("/usr/lib/python3/dist-packages/h5py/_debian_h5py_mpi")
SHARE_MIN = 0.95
RANK_BYTES = 10**6  # in each dataset of shared_file.py


@pytest.fixture(scope="module")
def shared_file():
    require(DEBIAN_H5PY_MPI.exists(), "Debian's python3-h5py-mpi")
    return DEBIAN_PYTHON, "-I", PROGRAMS / "shared_file.py"


@pytest.fixture(scope="module")
def bp5(tmp_path_factory):
    return build_bp5_steps(tmp_path_factory.mktemp("bp5"))


def direct_bytes(traces):
    text = "".join(path.read_text() for path in traces.iterdir())
    return sum(map(int, re.findall(r"^direct .* bytes=(\d+)", text, re.M)))


def run_both_ways(rig, program, globs, node_count, data_bytes):
    """Returns the plain run's directory, once enough has been seen to go through the servers.

    The share is taken of `data_bytes` too, lest a write that the library missed be left out of it.
    """
    plain, traces, namespace = rig.home / "plain", rig.home / "traces", Namespace(rig)
    plain.mkdir()
    traces.mkdir()
    Job(rig, namespace, program, plain).finish()
    nodes = Nodes(rig, ["40MB/s", "100MB/s"][:node_count], prefix=namespace.prefix)
    Job(rig, namespace, program, rig.out, on_nodes(nodes, globs, trace=traces)).finish()
    assert nodes.drain() == [0] * node_count
    offloaded = sum(nodes.offloaded_bytes())
    share = offloaded / max(offloaded + direct_bytes(traces), data_bytes)
    print(f"\n{share:.2%} offloaded: {nodes.offloaded_bytes()} bytes, for {data_bytes} of data")
    assert share >= SHARE_MIN
    return plain


def differing(plain, out):
    expected, found = delivered(plain), delivered(out)
    return sorted(name for name in expected | found if expected.get(name) != found.get(name))


@pytest.mark.parametrize(
    ("seeds", "node_count"),
    [([1], 1), ([1, 2], 1), ([1, 2], 2)],
    ids=["new", "over-old", "over-old-on-two-nodes"],
)
@pytest.mark.parametrize("layout", ["contiguous", "chunked", "collective"])
@pytest.mark.parametrize("component", ["ompio", "romio321"])
def test_ranks_share_a_file(rig, shared_file, component, layout, seeds, node_count):
    program = Program(("env", f"OMPI_MCA_io={component}", *shared_file, layout, *seeds))
    data_bytes = RANKS * RANK_BYTES * len(seeds) * (1 if layout == "collective" else 2)
    plain = run_both_ways(rig, program, "*.h5:*.raw", node_count, data_bytes)
    assert sum(map(len, delivered(plain).values())) >= data_bytes / len(seeds)
    assert differing(plain, rig.out) == []


@pytest.mark.parametrize("node_count", [1, 2], ids=["one-node", "two-nodes"])
@pytest.mark.parametrize(
    ("layout", "steps", "expected"),
    [
        ("series", 1, {"series.bp": [1]}),
        ("series", 12, {"series.bp": range(1, 13)}),
        ("reused", 5, {"even.bp": [4], "odd.bp": [5]}),
    ],
    ids=["one-step", "many-steps", "reused-names"],
)
def test_bp5_reads_back(rig, bp5, layout, steps, expected, node_count):
    program = bp5.given(layout, steps, VALUES)
    plain = run_both_ways(rig, program, "*.bp:latest", node_count, RANKS * VALUES * 8 * steps)
    assert delivered(rig.out).keys() == delivered(plain).keys()
    for name, held in expected.items():
        assert {path.name for path in (rig.out / name).glob("data.*")} == {"data.0", "data.1"}
        lines = [bp5_line(step) for step in held]
        assert read_bp5(bp5, rig.out / name) == read_bp5(bp5, plain / name) == lines
