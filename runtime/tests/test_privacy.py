"""What the commit log gives away of files that not everyone may see."""

import os
import stat
import struct

import pytest


def mode_0700(directory):
    directory.chmod(0o700)


def default_acl(directory):
    """As `setfacl -d -m u::rwx,g::-,o::-`: see linux/posix_acl_xattr.h."""
    entries = [(0x01, 7), (0x04, 0), (0x20, 0)]
    acl = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *entry, -1) for entry in entries)
    try:
        os.setxattr(directory, "system.posix_acl_default", acl)
    except OSError as error:
        pytest.skip(f"no ACLs here: {error}")


def other_group(directory, mode=0o750):
    if os.geteuid() != 0:
        pytest.skip("gives a directory to another group")
    os.chown(directory, -1, os.getegid() + 1)
    directory.chmod(mode)


def inherited_group(directory):
    other_group(directory, 0o2755)


@pytest.mark.parametrize(
    ("umask", "protect"),
    [("022", mode_0700), ("022", default_acl), ("027", other_group), ("027", inherited_group)],
)
def test_the_log_tells_nobody_of_a_file_that_its_directory_keeps_from_them(rig, umask, protect):
    rig.server(prefix=["sh", "-c", f'umask {umask} && exec "$@"', "sh"])
    (rig.out / "private").mkdir()
    protect(rig.out / "private")
    client = rig.client()
    for name in ("private/secret", "open/shared"):
        client.put(name, b"1234").wait()

    def modes(name):
        segments = rig.out.glob(".dartio/commits/*")
        return {stat.S_IMODE(path.stat().st_mode) for path in segments if name in path.read_bytes()}

    assert (modes(b"secret"), modes(b"shared")) == ({0o600}, {0o666 & ~int(umask, 8)})
    assert client.read("private/secret", 4) == b"1234"
