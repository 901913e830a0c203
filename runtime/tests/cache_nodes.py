"""The emulated nodes of an intercepted job: a local server each, over one directory."""

import json
from contextlib import contextmanager

from rig import BUILD, PATIENCE_S, preloading


class Nodes:
    """There is one for each of `uplinks`, which slow the landing so that changes stay pending."""

    def __init__(self, rig, uplinks, server="dartio-server", prefix=()):
        rig.out.mkdir(exist_ok=True)
        self.rig, self.prefix = rig, prefix
        self.contacts = [rig.home / f"node-{node}.contact" for node in range(len(uplinks))]
        self.loader = preloading(BUILD / "lib" / "libdartio-preload.so")
        self.servers = [
            self._start(server, contact, uplink)
            for contact, uplink in zip(self.contacts, uplinks, strict=True)
        ]

    def _start(self, server, contact, uplink):
        flags = ["--provider", "local", "--dir", self.rig.out, "--uplink", uplink]
        flags += ["--summary", contact.with_suffix(".json")]
        if len(self.contacts) > 1:
            flags += ["--order-with", self.rig.home / "order.contact"]
        return self.rig.daemon(server, contact, *flags, prefix=self.prefix)

    def variables(self, node, globs, **options):
        settings = {"contact": self.contacts[node], "dir": self.rig.out, "intercept": globs}
        named = {f"DARTIO_{key.upper()}": str(value) for key, value in (settings | options).items()}
        return named | self.loader

    @contextmanager
    def frozen(self):
        """Meanwhile the directory is what a kill would leave, if the program is between calls."""
        for server in self.servers:
            server.freeze()
        try:
            yield
        finally:
            for server in self.servers:
                server.thaw()

    def drain(self):
        """Returns the servers' exit statuses."""
        for server in self.servers:
            server.terminate()
        return [server.wait(PATIENCE_S) for server in self.servers]

    def offloaded_bytes(self):
        summaries = [json.loads(path.with_suffix(".json").read_text()) for path in self.contacts]
        return [summary["bytes_offloaded"] for summary in summaries]
