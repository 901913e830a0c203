"""From globs as users type them to the patterns of DARTIO_INTERCEPT, and from a name to a glob.

deploy/job/dartio-job-globs does the same for a batch job.
"""

import re
from pathlib import Path

from ..errors import InputError

_WILDCARD = re.compile(r"[*?\[\\]")
_BRACES = re.compile(r"(?<!\\)\{([^{}]*,[^{}]*)\}")
_NUMBER_OR_SUFFIX = re.compile(r"(\.(?:h|hdf|bp|nc)[45][0-9]*)|[0-9]+")


def patterns_of(glob: str, root: Path) -> list[str]:
    """A relative glob with a slash may start from `root` or from the working directory."""
    if not glob:
        raise InputError("--intercept: the glob is empty; give one like '*.restart'")
    if braces := _BRACES.search(glob):
        choices = (
            glob[: braces.start()] + word + glob[braces.end() :] for word in braces[1].split(",")
        )
        return [pattern for choice in choices if choice for pattern in patterns_of(choice, root)]
    whole = re.sub(r"^~(?=/)", lambda _: _escape(str(Path.home())), glob)
    if whole.endswith("/"):
        whole += "*"
    patterns = []
    for spelling in dict.fromkeys([whole, whole.replace("**/", "") or "*"]):
        parts = Path(spelling).parts
        if "/" not in spelling:
            patterns.append(spelling)
            continue
        if parts and parts[0] != "/" and ".." not in parts:
            patterns.append("./" + "/".join(parts))
        patterns += _from_working_directory(parts, root)
    if not patterns:
        raise InputError(f"--intercept {glob}: matches nothing under {root}; change it or --dir")
    return [re.sub(r"\\.|[:\\]", _escape_separator, pattern) for pattern in patterns]


def glob_for(name: str) -> str:
    """For the file of that name under DIR, and those that differ from it only in their numbers."""
    *directories, leaf = map(_any_number, name.split("/"))
    if leaf != "*":
        return leaf
    return "/".join([*directories, leaf]) if directories else "[0-9]*"


def quoted(glob: str) -> str:
    """For a shell."""
    return "'" + glob.replace("'", "'\\''") + "'"


def _any_number(text: str) -> str:
    """What cannot be printed is left to a wildcard too."""
    escaped = _escape(text).replace("{", "\\{")
    shown = "".join(
        c if c.isprintable() and c != "\N{REPLACEMENT CHARACTER}" else "0" for c in escaped
    )
    return _NUMBER_OR_SUFFIX.sub(lambda match: match[1] or "*", shown)


def _from_working_directory(parts: tuple[str, ...], root: Path) -> list[str]:
    """The library matches paths with their symbolic links resolved."""
    literal = 0
    while literal < len(parts) - 1 and not _WILDCARD.search(parts[literal]):
        literal += 1
    start = Path(*parts[:literal]).resolve()
    below_a_wildcard = any(_WILDCARD.search(part) for part in parts[literal:])
    if not (start.is_relative_to(root) or (below_a_wildcard and root.is_relative_to(start))):
        return []
    return [str(Path(_escape(str(start)), *parts[literal:]))]


def _escape(text: str) -> str:
    return _WILDCARD.sub(lambda match: "\\" + match[0], text)


def _escape_separator(match: re.Match[str]) -> str:
    """Leaves an escaped character alone, and escapes a colon or a final backslash."""
    return match[0] if len(match[0]) == 2 else "\\" + match[0]
