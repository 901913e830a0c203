"""Containers that this process starts from compose.yaml, and removes again."""

import hashlib
import json
import math
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...errors import InputError, RunError
from ...interrupts import uninterrupted
from ...processes import Supervisor
from .. import node
from .containers import Containers, attach

# A link to the top of a checkout, and a copy in a wheel.
_COMPOSE_FILE = Path(__file__).with_name("compose.yaml").resolve()
_DOCKERFILE = _COMPOSE_FILE.parent / "containers/Dockerfile"
_IMAGE = "dartio-testbed"
_SUFFIXES = {"tcp": "", "shm": "-shm"}  # of the services in each profile


class Compose(Containers):
    def check_limits(self) -> None:
        super().check_limits()
        if self.provider not in _SUFFIXES:
            raise InputError(f"--provider {self.provider}: --on compose has only tcp and shm")
        if trouble := engine_trouble():
            raise InputError(f"--on compose: {trouble}")
        if not _DOCKERFILE.exists() and _complaint("image", "inspect", _IMAGE):
            raise InputError(
                f"--on compose: needs the image {_IMAGE}, and an installed dartio has no sources "
                "to build it from; run `docker compose build` once in a checkout of this version"
            )

    @contextmanager
    def prepared(self) -> Iterator[None]:
        scales = self._scales()
        self._override.write_text(json.dumps(self._services(scales), ensure_ascii=False), "utf-8")
        (self.scratch / node.SOCKETS).mkdir()
        if _DOCKERFILE.exists():
            print(f"Updating the image {_IMAGE}; the first time takes minutes", file=sys.stderr)
            self._compose("build", "conductor")
        try:
            with uninterrupted():  # or the engine might make a container after `down` has looked
                self._compose("up", "--wait", "--force-recreate", "--remove-orphans", *scales)
            with attach(self.scratch) as self.nodes:
                if sum(map(len, self.nodes.values())) != sum(scales.values()):
                    raise RunError(
                        "cannot reach the containers; --on compose needs an engine that runs on "
                        "this machine's own kernel, and `docker compose up` does not"
                    )
                yield
        finally:
            with uninterrupted():
                self._compose("down", "--volumes", "--remove-orphans", "--timeout", "0")

    @property
    def _override(self) -> Path:
        return self.scratch / "compose.json"

    def _scales(self) -> dict[str, int]:
        servers, suffix = self.scenario.staging.servers, _SUFFIXES[self.provider]
        clients = max(servers, math.ceil(self.scenario.clients / self.clients_per_process))
        return {"receiver": 1, f"server{suffix}": servers, f"client{suffix}": clients}

    def _services(self, scales: dict[str, int]) -> dict[str, object]:
        """The containers work in this process's directories, and as its user."""
        user = f"{os.getuid()}:{os.getgid()}"
        mounts = {Path("/shared"): self.scratch, self.scratch: self.scratch, self.files: self.files}
        volumes = [
            {"type": "bind", "source": _literal(source), "target": _literal(target)}
            for target, source in mounts.items()
        ]
        return {
            "services": {
                name: {"scale": scale, "user": user, "volumes": volumes}
                for name, scale in scales.items()
            }
        }

    def _compose(self, *arguments: str) -> None:
        # Named after the directory, so that the next run there clears up after a killed one.
        project = f"dartio-{hashlib.sha256(bytes(self.scratch)).hexdigest()[:8]}"
        options = ["--project-name", project, "--profile", "*"]  # `up` names its services
        files = ["--file", _COMPOSE_FILE, "--file", self._override]
        base = {key: value for key, value in os.environ.items() if key == "DARTIO_BASE"}
        with Supervisor(self.scratch) as programs:
            docker = programs.start(
                "docker", ["compose", *options, *files, *arguments], environment=base
            )
            try:
                programs.wait_for([docker])
            finally:
                if docker.running:  # it passes no signal on to its plug-in
                    os.killpg(docker.pid, signal.SIGKILL)


def engine_trouble() -> str | None:
    """Why Docker Compose cannot run containers here, if it cannot."""
    if not shutil.which("docker") or _complaint("compose", "version"):
        return "needs Docker with its compose plug-in"
    if complaint := _complaint("version"):
        return f"no Docker engine answers: {complaint}"
    return None


def _complaint(*arguments: str) -> str | None:
    docker = subprocess.run(["docker", *arguments], capture_output=True, text=True, check=False)
    return (docker.stderr.strip() or "it failed") if docker.returncode else None


def _literal(path: Path) -> str:
    """Compose would take a $ for the start of a variable."""
    return str(path).replace("$", "$$")
