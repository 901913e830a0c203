"""Includes run one way, and each folder builds only its own sources."""

import re

import pytest
from rig import ROOT

RUNTIME = ROOT / "runtime"
LIBRARIES = ["base", "arrays", "fabric", "net", "pipeline", "store", "derive"]
LAYERS = ["include", "core", *(f"lib/{name}" for name in LIBRARIES), "client"]
PROGRAM_LIBRARIES = ["programs/check", "programs/common"]


def may_use(folder):
    """Besides itself."""
    if folder in LAYERS:
        return LAYERS[: LAYERS.index(folder)]
    if folder in PROGRAM_LIBRARIES:
        return LAYERS
    return {
        "preload": LAYERS,
        "plugins": ["include", "core", "lib/base", "plugins/common"],
        "programs": LAYERS + PROGRAM_LIBRARIES,
        "examples": ["include"],
        "model": ["core"],
    }[folder.split("/")[0]]


def folder_of(path):
    return "model" if ROOT / "model" in path.parents else str(path.parent.relative_to(RUNTIME))


def folders_included(source):
    own_family = folder_of(source).split("/")[0]
    roots = [own_family, ".", "lib", "include", "programs", "plugins"]
    for name in re.findall(r'^#include ["<](.+)[">]', source.read_text(), re.MULTILINE):
        headers = [(RUNTIME / root / name).resolve() for root in roots]
        headers.append((source.parent / name).resolve())
        if header := next((header for header in headers if header.is_file()), None):
            yield folder_of(header), name


def shipped(*patterns):
    found = (path for top in (RUNTIME, ROOT / "model") for p in patterns for path in top.rglob(p))
    return [path for path in found if "tests" not in path.relative_to(ROOT).parts]


def test_a_folder_includes_only_those_below_it():
    uses = [
        (source, folder, name)
        for source in shipped("*.[ch]", "*.[ch]pp")
        for folder, name in folders_included(source)
        if folder != folder_of(source)
    ]
    assert len(uses) > 500
    assert [
        f"{source.relative_to(ROOT)} includes {name}"
        for source, folder, name in uses
        if folder not in may_use(folder_of(source))
    ] == []


@pytest.mark.parametrize("trespass", [r"target_sources", r"\S*/\w+\.(?:c|f90)\b"])
def test_no_folder_builds_anothers_sources(trespass):
    lists = shipped("CMakeLists.txt")
    assert len(lists) > 30
    assert [str(path) for path in lists if re.search(trespass, path.read_text())] == []


def test_the_runtime_has_at_most_twelve_folders():
    assert len([path for path in RUNTIME.iterdir() if path.is_dir()]) <= 12
