"""dartio-inspect, where release 0.1.0 has intercepted a program. That committed the files, and
the program could go on using them."""

import os
import shutil

from test_series import faults


def test_a_programs_own_doings_are_no_damage_and_hide_none(rig):
    rig.server()
    (rig.out / ".dartio/intercept.lock").touch()
    client = rig.client()
    for name in ("gone", "longer", "edited", "decayed"):
        client.put(name, b"first").wait()
    (rig.out / "gone").unlink()
    (rig.out / "longer").write_bytes(b"first and more")
    rig.client().open_step("s", 1).close().wait()

    def overwrite(name, later_s):
        path, before = rig.out / name, (rig.out / name).stat()
        path.write_bytes(b"other")
        os.utime(path, (before.st_atime, before.st_mtime + later_s))

    overwrite("edited", later_s=3600)
    own = {"gone": "removed", "longer": "changed", "edited": "changed"}
    assert faults(rig) == (0, own)
    assert faults(rig, "gone") == (1, {"gone": "removed"})

    overwrite("decayed", later_s=0)
    (rig.out / "s/1/0").unlink()
    real = {"decayed": "damaged", "s/1/0": "missing"}
    assert faults(rig) == (1, own | real)

    # Copying may be what has done the harm.
    shutil.copytree(rig.out.rename(rig.home / "original"), rig.out, copy_function=shutil.copy)
    assert faults(rig) == (1, real | {"gone": "missing", "longer": "damaged", "edited": "damaged"})
