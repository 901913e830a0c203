"""One `--set KEY=VALUE`, and how it changes a document."""

from dataclasses import dataclass

from ..errors import InputError
from .document import Document, Key, dotted, read_value
from .fields import letters, nearest
from .includes import drop_outdated

# Two ways to say one thing. Setting either drops the other.
_EITHER_OR = [("steps", "duration"), ("size", "size_per_node"), ("mtbf", "node_mtbf")]
_RIVALS = {key: rival for pair in _EITHER_OR for key, rival in (pair, pair[::-1])}


@dataclass(frozen=True)
class Setting:
    key: str
    value: Document

    @staticmethod
    def parse(text: str) -> "Setting":
        key, equals, value = (part.strip() for part in text.partition("="))
        if not equals or not all(key.split(".")):
            raise InputError(f"--set {text}: write KEY=VALUE, such as staging.buffers=128")
        return Setting(key, read_value(value, f"--set {text}"))

    def apply(self, document: Document) -> None:
        key = self._split_key(document)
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
            drop_outdated(document.values["platform"], str(key[1]), self.value.values)
        if key == ("staging", "placement"):
            is_local = letters(str(self.value.values)) == "local"
            parent.pop("servers" if is_local else "spare_cores", None)  # of the other placement
        if key[-1] in _RIVALS and self.value.values is not None:
            parent.pop(_RIVALS[str(key[-1])], None)
        parent[key[-1]] = self.value.values
        if self.value.values is None and isinstance(key[-1], int):
            del parent[key[-1]]
        document.origins = {k: at for k, at in document.origins.items() if k[: len(key)] != key}
        document.adopt_origins(self.value, key)

    def _split_key(self, document: Document) -> Key:
        """Splits the dotted key, and turns an output's name into its place in the list."""
        if not self.key.startswith("workload.outputs."):
            return tuple(self.key.split("."))
        rest = self.key.removeprefix("workload.outputs.")
        names = output_names(document)
        name, _, inner = (
            (rest, "", "") if rest in names or "." not in rest else rest.rpartition(".")
        )
        if name not in names:
            raise self._error(f"no output is named {name}; {nearest(name, names)}")
        return ("workload", "outputs", names.index(name), *([inner] if inner else []))

    def _error(self, message: str) -> InputError:
        return InputError(f"{self.value.origin(())}: {message}")


def output_names(document: Document) -> list[str]:
    """Each output's name or, where it has none, its number."""
    workload = document.values.get("workload")
    outputs = workload.get("outputs") if isinstance(workload, dict) else None
    names = [
        output.get("name") if isinstance(output, dict) else None
        for output in (outputs if isinstance(outputs, list) else [])
    ]
    return [name if isinstance(name, str) else str(n) for n, name in enumerate(names, start=1)]
