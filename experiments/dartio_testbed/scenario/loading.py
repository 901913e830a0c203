"""From a name or path and the command line's changes to a checked scenario, and back to YAML."""

import json
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from dartio_analysis import units

from ..errors import InputError
from .document import Document, Key, dotted, read_file, read_value
from .fields import ConflictError, Section, letters, nearest
from .route_map import QUERY_KEYS, anchor_map, follow_map
from .schema import NETWORK_FIGURES, Scenario

SCENARIOS = (Path(__file__).parents[1] / "scenarios").resolve()
PLATFORMS = SCENARIOS / "platforms"
_MAX_BASES = 4


def shipped(directory: Path = SCENARIOS) -> list[str]:
    return sorted(path.stem for path in directory.glob("*.yaml"))


def load(name_or_path: str, settings: Sequence[str] = ()) -> Scenario:
    """Reads a scenario and applies each KEY=VALUE in turn."""
    path = _locate(name_or_path, Path(), SCENARIOS)
    document = read_file(path)
    document.values["name"] = document.values.get("name") or path.stem
    # The file's platform is read only once a figure of it is needed, so --set can mend its name.
    platform_home = path.parent
    for change in [_Setting.parse(setting) for setting in settings]:
        if change.key in ("platform", "platform.base"):
            _make_way_for_base(document, platform_home)
            platform_home = Path()
        elif change.key.startswith("platform."):
            _include_platform(document, platform_home)
            platform_home = Path()
        change.apply(document)
    _include_platform(document, platform_home)
    _follow_route(document)
    return _validate(document)


def shrink(scenario: Scenario, factor: float) -> Scenario:
    """Divides sizes and the application's times by `factor`, which keeps the load on each link."""
    if not 1 <= factor <= 1e9:
        raise InputError(f"--shrink {factor:g}: must be from 1 to 1e9")
    workload, staging = scenario.workload, scenario.staging

    def smaller(size_bytes: int) -> str:
        return units.exact_size(int(-(-size_bytes // factor)))

    values = _as_values(scenario)
    values["workload"]["compute"] = units.exact_duration(round(workload.compute / factor))
    for entry, output in zip(values["workload"]["outputs"], workload.outputs, strict=True):
        entry["size"] = smaller(output.size)
    if workload.communication:
        values["workload"]["communication"]["size"] = smaller(workload.communication.size)
    values["staging"]["max_defer"] = units.exact_duration(round(staging.max_defer / factor))
    values["staging"]["buffer_size"] = smaller(staging.buffer_size)
    values["staging"]["client_buffer"] = smaller(staging.client_buffer)
    return _validate(read_value(json.dumps(values, ensure_ascii=False), f"--shrink {factor:g}"))


def dump(scenario: Scenario) -> str:
    """YAML with every default and the shape filled in, which loads again to the same run."""
    platform = scenario.platform
    if scenario.shape and not platform.shape:
        sources = platform.sources | {"shape": "derived from the number of nodes"}
        platform = platform.model_copy(update={"shape": scenario.shape, "sources": sources})
    values = _as_values(scenario.model_copy(update={"platform": platform}))
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True, width=100)


def _as_values(scenario: Scenario) -> dict[str, Any]:
    values = scenario.model_dump(exclude_none=True)
    for section in (values["platform"], values["staging"]):
        if not section.get("operators"):
            section.pop("operators", None)
    return values


def _locate(reference: str, relative_to: Path, library: Path) -> Path:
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


def _include_platform(document: Document, relative_to: Path, depth: int = 0) -> None:
    """Replaces `platform: NAME` or `platform: {base: NAME, ...}` by the figures themselves."""
    own = document.values.get("platform")
    anchor_map(own, relative_to)
    own = {"base": own} if isinstance(own, str) else own
    if not isinstance(own, dict) or not isinstance(own.get("base"), str):
        return
    try:
        base = _read_platform(_locate(own.pop("base"), relative_to, PLATFORMS), depth + 1)
    except InputError as error:
        if depth:
            raise
        raise InputError(f"{document.origin(('platform', 'base'))}: platform: {error}") from None

    for figure, value in own.items():
        _prepare_to_replace(base.values, figure, value)
    if isinstance(base.values.get("sources"), dict) and isinstance(own.get("sources"), dict):
        own["sources"] = base.values["sources"] | own["sources"]
    document.values["platform"] = base.values | own
    for key, origin in base.origins.items():
        if not key or key[0] not in own:
            document.origins[("platform", *key)] = origin


def _make_way_for_base(document: Document, relative_to: Path) -> None:
    """Only figures that were written beside a base outlast it."""
    own = document.values.get("platform")
    anchor_map(own, relative_to)
    if not isinstance(own, dict) or "base" not in own:
        document.values["platform"] = {}


def _read_platform(path: Path, depth: int) -> Document:
    """A platform file, which may have a base of its own."""
    if depth > _MAX_BASES:
        raise InputError(f"{path}: is its own base, or lies more than {_MAX_BASES} bases deep")
    file = read_file(path)
    holder = Document({"platform": file.values})
    holder.adopt_origins(file, ("platform",))
    _include_platform(holder, path.parent, depth)
    return Document(holder.values["platform"], {key[1:]: at for key, at in holder.origins.items()})


def _prepare_to_replace(platform: dict[str, Any], figure: str, value: object) -> None:
    """A source vouches for one value only, and a shape or link rate for one topology only."""
    outdated = [figure]
    if figure == "route" and value is not None:
        outdated += ["uplink", "uplink_latency"]
    before = letters(str(platform.get("topology") or "star"))
    if figure == "topology" and before not in ("star", letters(str(value))):
        outdated += NETWORK_FIGURES
    for name in outdated:
        if name != figure:
            platform.pop(name, None)
        if isinstance(platform.get("sources"), dict):
            platform["sources"].pop(name, None)


def _follow_route(document: Document) -> None:
    try:
        if isinstance(platform := document.values.get("platform"), dict):
            follow_map(platform)
    except ConflictError as error:
        key = ("platform", "route", *error.key)
        raise InputError(f"{document.origin(key)}: {dotted(key)}: {error}") from None


@dataclass(frozen=True)
class _Setting:
    key: str
    value: Document

    @staticmethod
    def parse(text: str) -> "_Setting":
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not all(key.split(".")):
            raise InputError(f"--set {text}: write KEY=VALUE, such as staging.buffers=128")
        return _Setting(key, read_value(value, f"--set {text}"))

    def apply(self, document: Document) -> None:
        key = self._locate(document)
        parent = document.values
        for depth, part in enumerate(key[:-1], start=1):
            if isinstance(part, str):
                parent[part] = parent.get(part) or {}
                document.origins.setdefault(key[:depth], self.value.origin(()))
            if not isinstance(parent[part], list if isinstance(key[depth], int) else dict):
                raise self._error(f"{dotted(key[:depth])} has no keys under it")
            # A YAML alias may share this value with a key that must not change.
            parent[part] = parent[part].copy()
            parent = parent[part]

        if key[0] == "platform" and len(key) > 1:
            _prepare_to_replace(document.values["platform"], str(key[1]), self.value.values)
        parent[key[-1]] = self.value.values
        if self.value.values is None and isinstance(key[-1], int):
            del parent[key[-1]]
        document.origins = {k: at for k, at in document.origins.items() if k[: len(key)] != key}
        document.adopt_origins(self.value, key)

    def _locate(self, document: Document) -> Key:
        """Splits the dotted key, and turns an output's name into its place in the list."""
        if not self.key.startswith("workload.outputs."):
            return tuple(self.key.split("."))
        rest = self.key.removeprefix("workload.outputs.")
        names = _output_names(document)
        name, _, inner = (
            (rest, "", "") if rest in names or "." not in rest else rest.rpartition(".")
        )
        if name not in names:
            raise self._error(f"no output is named {name}; {nearest(name, names)}")
        return ("workload", "outputs", names.index(name), *([inner] if inner else []))

    def _error(self, message: str) -> InputError:
        return InputError(f"{self.value.origin(())}: {message}")


def _output_names(document: Document) -> list[str]:
    """Each output's name or, where it has none, its number."""
    workload = document.values.get("workload")
    outputs = workload.get("outputs") if isinstance(workload, dict) else None
    names = [
        output.get("name") if isinstance(output, dict) else None
        for output in (outputs if isinstance(outputs, list) else [])
    ]
    return [name if isinstance(name, str) else str(n) for n, name in enumerate(names, start=1)]


def _validate(document: Document) -> Scenario:
    try:
        return Scenario.model_validate(document.values)
    except ValidationError as failure:
        # A misspelt key also leaves one missing, and the misspelling is the cause.
        error = min(failure.errors(), key=lambda error: error["type"] != "extra_forbidden")
    key, message = _explain(error)
    shown = key
    if key[:2] == ("workload", "outputs") and len(key) > 2 and isinstance(key[2], int):
        shown = (*key[:2], _output_names(document)[key[2]], *key[3:])
    raise InputError(f"{document.origin(key)}: {dotted(shown)}: {message}")


def _explain(error: ErrorDetails) -> tuple[Key, str]:
    key = error["loc"]
    match error["type"]:
        case "value_error":
            cause = error["ctx"]["error"]
            return key + (cause.key if isinstance(cause, ConflictError) else ()), str(cause)
        case "extra_forbidden":
            return key, f"is not a key; {_nearest_key(key)}"
        case "missing":
            return key, "is missing; add it"
        case "list_type":
            return key, "must be a list; start each entry with '- '"
        case "model_type" | "dict_type":
            return key, "must hold indented 'key: value' lines, with a space after each colon"
        case _:
            return key, error["msg"]


def _nearest_key(key: Key) -> str:
    *section, word = (part for part in key if isinstance(part, str))
    if word[:1].isdigit():
        return "inside { } a comma ends the value, so write numbers without one"
    if section[:2] == ["platform", "operators"]:
        del section[2:]  # the operator's name
    known = [*_keys(Scenario), ("platform", "base")]
    known += [("platform", "route", key) for key in QUERY_KEYS]
    siblings = [k[-1] for k in known if list(k[:-1]) == section]
    elsewhere = [k for k in known if word in (k[-1], dotted(k))]
    if elsewhere and not get_close_matches(word, siblings, cutoff=0.9):
        home = dotted(elsewhere[0][:-1])
        return f"{elsewhere[0][-1]} belongs " + (f"under {home}" if home else "at the top level")
    return nearest(word, siblings)


def _keys(section: type[Section]) -> Iterator[tuple[str, ...]]:
    for name, field in section.model_fields.items():
        yield (name,)
        for kind in (field.annotation, *get_args(field.annotation)):
            if isinstance(kind, type) and issubclass(kind, Section):
                yield from ((name, *inner) for inner in _keys(kind))
