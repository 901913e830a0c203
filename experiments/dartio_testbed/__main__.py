"""The `dartio` command's entry point: turns each way of failing into a message and a status."""

import io
import signal
import sys
from typing import NoReturn

from .errors import InputError, RunError
from .interrupts import Interrupted, raise_on_signals


def main() -> None:
    raise_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not fit the locale
    try:
        from .cli.app import app  # here, so that a Ctrl-C during the slow imports is caught too

        app(prog_name="dartio")
    except InputError as error:
        _fail(error, 2)
    except (RunError, OSError) as error:
        _fail(error, 1)
    except Interrupted as interruption:
        # Dying of the signal, rather than exiting, is what makes a calling shell loop stop too.
        print("dartio: interrupted", file=sys.stderr)
        signal.signal(interruption.signal, signal.SIG_DFL)
        signal.raise_signal(interruption.signal)


def _fail(error: Exception, status: int) -> NoReturn:
    print(f"dartio: {error}", file=sys.stderr)
    sys.exit(status)


if __name__ == "__main__":
    main()
