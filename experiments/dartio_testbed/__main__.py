"""The `dartio` command's entry point: turns each way of failing into a message and a status."""

import io
import signal
import sys

from .errors import InputError, RunError, warn
from .interrupts import Interrupted, raise_on_signals


def main() -> None:
    raise_on_signals()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names may not fit the locale
    try:
        from .cli.app import app  # here, so that a Ctrl-C during the slow imports is caught too

        app(prog_name="dartio")
    except (InputError, RunError, OSError) as error:
        warn(error)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except Interrupted as interruption:
        # Dying of the signal, rather than exiting, is what makes a calling shell loop stop too.
        warn("interrupted")
        signal.signal(interruption.signal, signal.SIG_DFL)
        signal.raise_signal(interruption.signal)


if __name__ == "__main__":
    main()
