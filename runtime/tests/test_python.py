import os
import subprocess
import sys
from pathlib import Path

import pytest
from rig import BUILD


@pytest.mark.unsanitized
@pytest.mark.parametrize(
    ("file", "speed"),
    [
        *((f"{topic}_cases.py", "") for topic in ("python", "array", "signal", "follow")),
        pytest.param("follow_cases.py", "slow", marks=pytest.mark.slow),
    ],
)
def test_the_python_client(tmp_path, file, speed):
    """The cases load libfabric, fork and send themselves signals, which no other test should feel.
    They share one process because loading libfabric takes longer than any of them."""
    cases = Path(__file__).with_name(file)
    command = [sys.executable, "-m", "pytest", "-q", "--basetemp", tmp_path / "cases", cases]
    command += ["-m", speed]
    variables = {
        "DARTIO_BUILD_DIR": str(BUILD),
        "DARTIO_LIBRARY": str(BUILD / "lib" / "libdartio.so"),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    assert subprocess.run(command, env=os.environ | variables, timeout=600).returncode == 0
