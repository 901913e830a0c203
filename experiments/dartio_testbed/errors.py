"""The failures and warnings that reach the user as a message, without a traceback."""

import sys


class InputError(Exception):
    """The command cannot start as given. Exit status 2."""


class RunError(Exception):
    """A run started and did not finish. Exit status 1."""


def warn(message: object) -> None:
    print(f"dartio: {message}", file=sys.stderr)
