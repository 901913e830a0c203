"""Finds the file that a name stands for, and merges a platform with its bases."""

import os
from pathlib import Path
from typing import Any

from ..errors import InputError
from . import PLATFORMS, shipped
from .document import Document, read_file
from .fields import letters, nearest
from .platform import NETWORK_FIGURES
from .route_map import anchor_map

_MAX_BASES = 4


def locate(reference: str, relative_to: Path, library: Path) -> Path:
    # Unlike pathlib, os.path does not raise over an unknown user or an impossible name.
    path = relative_to / os.path.expanduser(reference)  # noqa: PTH111
    name = reference.lower().removesuffix(".yaml")
    # A result directory is often named after its scenario, and must not hide it.
    if name in shipped(library) and not os.path.isfile(path):  # noqa: PTH113
        return library / f"{name}.yaml"
    if not os.path.exists(path):  # noqa: PTH110
        kind = "platform" if library == PLATFORMS else "scenario"
        remedy = nearest(reference, shipped(library))
        raise InputError(f"{path}: is neither a file nor a shipped {kind}; {remedy}")
    return path


def include_platform(document: Document, relative_to: Path, depth: int = 0) -> None:
    """Replaces `platform: NAME` or `platform: {base: NAME, ...}` by the figures themselves."""
    own = document.values.get("platform")
    _anchor_files(own, relative_to)
    own = {"base": own} if isinstance(own, str) else own
    if not isinstance(own, dict) or not isinstance(own.get("base"), str):
        return
    try:
        base = _read_platform(locate(own.pop("base"), relative_to, PLATFORMS), depth + 1)
    except InputError as error:
        if depth:
            raise
        raise InputError(f"{document.origin(('platform', 'base'))}: platform: {error}") from None

    for figure, value in own.items():
        drop_outdated(base.values, figure, value)
    if isinstance(base.values.get("sources"), dict) and isinstance(own.get("sources"), dict):
        own["sources"] = base.values["sources"] | own["sources"]
    document.values["platform"] = base.values | own
    for key, origin in base.origins.items():
        if not key or key[0] not in own:
            document.origins[("platform", *key)] = origin


def reset_for_new_base(document: Document, relative_to: Path) -> None:
    """Only figures that were written beside a base outlast it."""
    own = document.values.get("platform")
    _anchor_files(own, relative_to)
    if not isinstance(own, dict) or "base" not in own:
        document.values["platform"] = {}


def _anchor_files(platform: object, directory: Path) -> None:
    """Takes the paths in a platform from `directory`, unless an earlier call has settled them."""
    anchor_map(platform, directory)
    path = platform.get("simgrid") if isinstance(platform, dict) else None
    if isinstance(platform, dict) and isinstance(path, str) and path.strip():
        path = os.path.expanduser(path.strip())  # noqa: PTH111
        platform["simgrid"] = str(directory.absolute() / path)


def _read_platform(path: Path, depth: int) -> Document:
    """A platform file, which may have a base of its own."""
    if depth > _MAX_BASES:
        raise InputError(f"{path}: is its own base, or lies more than {_MAX_BASES} bases deep")
    file = read_file(path)
    holder = Document({"platform": file.values})
    holder.adopt_origins(file, ("platform",))
    include_platform(holder, path.parent, depth)
    return Document(holder.values["platform"], {key[1:]: at for key, at in holder.origins.items()})


def drop_outdated(platform: dict[str, Any], figure: str, value: object) -> None:
    """A source vouches for one value only, and a shape or link rate for one topology only."""
    outdated = [figure]
    if figure == "route" and value is not None:
        outdated += ["uplink", "uplink_latency"]
    if figure == "simgrid" and value is not None:
        outdated += ["topology", *NETWORK_FIGURES]
    if figure == "topology" and letters(str(value or "star")) != "star":
        outdated += ["simgrid"]
    before = letters(str(platform.get("topology") or "star"))
    if figure == "topology" and before not in ("star", letters(str(value))):
        outdated += NETWORK_FIGURES
    for name in outdated:
        if name != figure:
            platform.pop(name, None)
        if isinstance(platform.get("sources"), dict):
            platform["sources"].pop(name, None)
