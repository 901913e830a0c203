"""Jobs and applications for the tests of dartio-job."""

import re
import sys
from pathlib import Path

SCRIPT = Path(__file__).parents[1] / "job" / "dartio-job"
NAME = 'it\'s "a" $(touch x);%j'
FILES = "the $files `here`"
CONTENTS = ["--steps=2", f"--output={NAME}:1MB:1"]

# Each rank notes its node, checks that the servers were ready first, and writes its files.
APPLICATION = """
getent hosts "$(hostname)" >"rank-$SLURM_PROCID"
dartio-server --contact "$DARTIO_CONTACT" --status --json >"servers-$SLURM_PROCID"
exec dartio-workload --first-rank "$SLURM_PROCID" --compute 1ms --options buffer=4MB "$@"
"""

WRITE = 'dartio-workload --compute 1ms --options buffer=8MB --progress "$@"'

# The process that listens at the address in this node's contact file.
FIND_SERVER = r"""
address=$(tail -n 1 "${DARTIO_CONTACT%/%h/*}/$SLURMD_NODENAME/contact" | cut -d ' ' -f 2)
server=$(ss --no-header -ltnp src "$address" | sed 's/.*pid=\([0-9]*\).*/\1/')
"""

# Says "computing", and writes a last checkpoint when it has been signalled and has ended its step.
HEEDFUL = """
import signal, sys, time, dartio
number = signal.Signals["SIG" + sys.argv[1]]
signal.pthread_sigmask(signal.SIG_BLOCK, [number])
with dartio.Client(buffer="1MiB", timeout="20s") as client:
    print("computing", flush=True)
    signal.sigwait([number])
    time.sleep(2)  # long enough for servers that heed the signal to be gone
    with client.open("last", "wb") as file:
        file.write(b"state")
"""

# Closes a file, does what its argument says, and leaves with 0 but without dart_finalize.
HASTY = """
import os, sys, dartio
client = dartio.Client(buffer="8MiB")
file = client.open("state", "wb")
file.write(bytes(int(sys.argv[1])))
file.close()
exec(sys.argv[2])
os._exit(0)
"""


class Job:
    def __init__(self, cluster, allocation, *arguments):
        self._cluster = cluster
        submit = ["sbatch", "--parsable", "--output=log", *allocation.split(), SCRIPT]
        self.id = cluster.run(*submit, *arguments).stdout.strip()

    @property
    def log(self):
        path = self._cluster.home / "log"
        return path.read_text() if path.exists() else ""

    def await_log(self, text):
        self._cluster.until(lambda: text in self.log or not self._cluster.jobs())
        assert text in self.log

    def status(self):
        """Waits for the end."""
        self._cluster.until(lambda: not self._cluster.jobs())
        record = self._cluster.run("scontrol", "show", "job", self.id).stdout
        return int(re.search(r"\bExitCode=(\d+):0", record)[1])


def shell(script, contents=CONTENTS):
    return ["--", "sh", "-c", script, "sh", *contents]


def python(program, *arguments):
    return ["--", sys.executable, "-c", program, *arguments]
