"""A guest loses its power again and again, and with it all that its kernel had not written to its
ext4 and xfs disks. guest/power_cut.py is what it runs."""

import itertools
import json
import os
import random
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
from rig import BUILD

CUTS = int(os.environ.get("DARTIO_TEST_POWER_CUTS", 0))
pytestmark = pytest.mark.skipif(not CUTS, reason="boots guests: see .ci/power-cuts.sh")

GUEST = Path(__file__).with_name("guest")
FILE_SYSTEMS = ["ext4", "xfs"]
KINDS = ["step", "file", "replacement"]


@pytest.fixture
def disks(tmp_path):
    images = [tmp_path / f"{file_system}.img" for file_system in FILE_SYSTEMS]
    for image in images:
        image.touch()
        os.truncate(image, 8 * 2**30)
        subprocess.run([f"mkfs.{image.stem}", "-q", image], check=True)
    yield images
    for image in images:
        image.unlink()


def live(disks, ledger, life, *cut):
    """Boots the guest once, and returns what it reported."""
    ledger_path = disks[0].with_name("ledger.json")
    ledger_path.write_text(json.dumps(ledger))
    variables = f"DARTIO_BUILD_DIR={BUILD}", "DARTIO_TEST_PATIENCE_S=300", "FI_PROVIDER=tcp,net"
    script = sys.executable, GUEST / "power_cut.py", ledger_path, life, *cut
    guest = subprocess.run(
        [str(word) for word in (GUEST / "boot", "env", *variables, *script)],
        env=os.environ | {"GUEST_DISKS": ":".join(map(str, disks)), "GUEST_CPUS": "1"},
        capture_output=True,
        text=True,
    )
    lines = [json.loads(line) for line in guest.stdout.splitlines() if line.startswith("{")]
    ended_well = {"kind": "cut"} in lines if cut else guest.returncode == 0
    assert ended_well, guest.stdout[-4000:] + guest.stderr
    return [line for line in lines if line["kind"] != "cut"]


def judge(audits, ledger):
    assert [audit["on"] for audit in audits] == FILE_SYSTEMS
    for audit in audits:
        steps = [e["step"] for e in ledger if (e["on"], e["kind"]) == (audit["on"], "step")]
        assert (audit["lost"], audit["damage"]) == ([], ""), audit["on"]
        assert audit["latest_step"] >= steps[-1], audit["on"]


def test_nothing_that_was_acknowledged_is_lost(disks, capsys):
    # A missing sync shows best just after its own acknowledgement, so each writer has its turn.
    last_writers = itertools.cycle(zip(FILE_SYSTEMS * 3, KINDS * 2, strict=True))
    ledger = []
    for life in range(CUTS + 1):
        cut = (*next(last_writers), random.Random(life).randint(5, 40)) if life < CUTS else ()
        lines = live(disks, ledger, life, *cut)
        audits = [line for line in lines if line["kind"] == "audit"]
        if ledger:
            judge(audits, ledger)
        ledger += [line for line in lines if line["kind"] != "audit"]

    for audit in audits:
        counts = Counter(entry["kind"] for entry in ledger if entry["on"] == audit["on"])
        assert audit["control_lost"], "the cuts took nothing from a writer that never syncs"
        with capsys.disabled():
            print(
                f"\n{audit['on']}, {CUTS} cuts: {counts['file']} files, {counts['replacement']} "
                f"replacements and {counts['step']} steps acknowledged, {len(audit['lost'])} lost; "
                f"the control lost {len(audit['control_lost'])} of {counts['control']}"
            )
