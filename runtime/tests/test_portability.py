"""What differs between systems. .ci/portability.sh runs these on an old one."""

import os
import shutil
import subprocess
import sys

import pytest
from rig import ROOT, eventually


def test_a_daemons_child_inherits_no_descriptor(rig):
    hook = rig.home / "hook"
    hook.write_text("#!/bin/sh\nls -l /proc/$$/fd/ >listing.new && mv listing.new listing\n")
    hook.chmod(0o755)
    rig.server("--on-commit", hook)
    rig.client().put("file", b"pulled").wait()
    eventually((rig.home / "listing").exists)
    assert "socket" not in (rig.home / "listing").read_text()


def test_set_up_finds_a_later_python_beside_an_old_python3(tmp_path):
    tools = tmp_path / "bin"
    tools.mkdir()
    scripts = dict.fromkeys(("cc", "c++", "cmake", "ninja", "pkg-config"), "exit 0")
    scripts["python3"] = "exit 1"
    scripts["python3.12"] = f'[ "$1" = -c ] && exec {sys.executable} "$@"; echo "3.12 $*"; exit 9'
    for name, script in scripts.items():
        (tools / name).write_text(f"#!/bin/sh\n{script}\n")
        (tools / name).chmod(0o755)
    for name in ("bash", "dirname"):
        (tools / name).symlink_to(shutil.which(name))
    command = [shutil.copy(ROOT / "run", tmp_path), "setup"]
    done = subprocess.run(command, env={"PATH": tools}, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (9, "3.12 -m venv .venv\n"), done.stderr


def refusal(rig, provider, prefix):
    flags = ("--contact", rig.contact, "--discard", "--provider", provider)
    done = rig.run("dartio-server", *flags, prefix=prefix)
    assert done.returncode != 0 and "has no provider" not in done.stderr
    return done.stderr


@pytest.mark.parametrize("hiding", ["cxi", "verbs;ofi_rxm,shm", "^tcp,net"])
def test_a_provider_that_the_environment_hides_is_said_to_be(rig, hiding):
    assert f"FI_PROVIDER={hiding} hides" in refusal(rig, "tcp", ["env", f"FI_PROVIDER={hiding}"])


@pytest.mark.skipif(os.geteuid() != 0, reason="mounts a file system")
def test_a_full_dev_shm_is_named(rig):
    cramped = 'mount -t tmpfs -o size=1M tmpfs /dev/shm && exec "$@"'
    prefix = ["unshare", "--mount", "sh", "-c", cramped, "sh"]
    assert "/dev/shm has 1" in refusal(rig, "shm", prefix)


@pytest.mark.unsanitized
def test_an_old_libfabric_is_named(rig):
    source = """
        unsigned fi_version(void) { return 1 << 16 | 14; }
        void *fi_dupinfo(void) { return 0; }"""
    library = rig.home / "libfabric.so.1"
    command = [
        "cc",
        "-nostdlib",
        "-shared",
        "-fPIC",
        "-Wl,-soname,libfabric.so.1",
        "-xc",
        "-",
        "-o",
        library,
    ]
    subprocess.run(command, input=source, text=True, check=True)
    prefix = ["env", f"LD_PRELOAD={library}"]
    assert "libfabric 1.14 is too old" in refusal(rig, "tcp", prefix)
