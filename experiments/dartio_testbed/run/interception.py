"""What a command needs to be intercepted, and what would defeat that."""

import re
from collections.abc import Sequence
from pathlib import Path

from ..errors import InputError, RunError
from ..processes import find_program

_LIBRARY = "libdartio-preload.so"
# These refuse to start unless they are loaded first.
_SANITIZER = re.compile(r"lib(clang_rt\.)?(a|hwa|l|m|t|ub)san[-.]")
_DEFEATING_FLAGS = {
    "--join": "a server in a group takes no intercepted files",
    "--discard": "intercepted files are always stored",
    "--to": "intercepted files stay where the program puts them; dartio-copy can send them on",
    "--operator": "intercepted files are stored as the program wrote them",
}


def check_server(provider: str, server_flags: Sequence[str]) -> None:
    if provider.lower() != "local":
        raise InputError(
            f"--intercept needs the local provider, for the server writes to the program's own "
            f"files; leave out --provider {provider}"
        )
    for flag in (word.partition("=")[0] for word in server_flags):
        if flag in _DEFEATING_FLAGS:
            raise InputError(
                f"--server-option {flag} does not go with --intercept: {_DEFEATING_FLAGS[flag]}"
            )


def link_library(directory: Path) -> Path:
    """LD_PRELOAD cannot hold a path with a space or a colon, and the library's own may have one."""
    link = directory / _LIBRARY
    link.symlink_to(_find_library())
    return link


def preload_list(library: Path, preloaded: str) -> str:
    """What else replaces file calls stands for the storage, and so must lie beneath the library."""
    entries = [str(library), *re.findall(r"[^ :]+", preloaded)]
    return ":".join(sorted(entries, key=lambda entry: not _SANITIZER.match(Path(entry).name)))


def _find_library() -> Path:
    prefix = Path(find_program("dartio-server")).resolve().parent.parent
    for library in (*prefix.glob(f"lib*/{_LIBRARY}"), *prefix.glob(f"lib/*-gnu/{_LIBRARY}")):
        return library
    raise RunError(f"{_LIBRARY} is not in {prefix}/lib; run ./run setup, or install dartio again")
