"""The directory or file that `-o` names: it gains a whole result or stays as it was."""

import fcntl
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dartio_analysis.summary import ACTIVITY, FILES, NotAResultError, read_summary

from .errors import InputError
from .interrupts import uninterrupted

if TYPE_CHECKING:  # it needs pandas, and `dartio run` claims its directory before it starts
    from dartio_analysis.results import Result

_WORK = ".dartio-partial"


@dataclass(frozen=True)
class OutputDirectory:
    directory: Path
    scratch: Path

    def publish(self, result: "Result") -> None:
        """Replaces an earlier result's files, and leaves anything the user put beside them."""
        staged = self.scratch / "result"
        staged.mkdir()
        result.write(staged)
        with uninterrupted():
            (self.directory / FILES[-1]).unlink(missing_ok=True)
            (self.directory / ACTIVITY).unlink(missing_ok=True)
            for name in FILES if result.activity is None else (ACTIVITY, *FILES):
                (staged / name).replace(self.directory / name)


@contextmanager
def claim(directory: Path, earlier: Sequence[str] = ()) -> Iterator[OutputDirectory]:
    """Locks the directory, and lends a scratch directory on the same file system.

    A command that writes no summary names the files by which its `earlier` output is known.
    """
    work = directory.absolute() / _WORK
    with ExitStack() as cleanup:
        try:
            _refuse_foreign(directory, earlier)
            for created in reversed([path for path in work.parents if not path.exists()]):
                created.mkdir(exist_ok=True)
                cleanup.callback(_remove_if_empty, created)
            work.mkdir(exist_ok=True)
            lock = cleanup.enter_context((work / "lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"{directory}: another run is writing here; choose another") from None
        except OSError as error:
            raise InputError(f"{directory}: cannot write here: {error.strerror}") from None

        cleanup.callback(_remove, work)
        scratch = work / "scratch"
        _remove(scratch)  # what a killed run left
        scratch.mkdir()
        yield OutputDirectory(directory, scratch)


def _refuse_foreign(directory: Path, earlier: Sequence[str]) -> None:
    if not directory.exists():
        return
    other = min((path.name for path in directory.iterdir() if path.name != _WORK), default=None)
    if other is not None and not _is_earlier_output(directory, earlier):
        raise InputError(
            f"{directory}: holds {other} and is not an earlier result of this command; "
            "give -o a new or empty directory"
        )


def _is_earlier_output(directory: Path, names: Sequence[str]) -> bool:
    if names:
        return all((directory / name).is_file() for name in names)
    try:
        read_summary(directory)
    except NotAResultError:
        return False
    return True


def _remove(directory: Path) -> None:
    with uninterrupted():
        shutil.rmtree(directory, ignore_errors=True)


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A directory from which a finished file can be renamed to `path`."""
    with writing(path):
        scratch = Path(tempfile.mkdtemp(prefix=".dartio-", dir=path.absolute().parent))
    try:
        yield scratch
    finally:
        _remove(scratch)


def check_yaml_output(path: Path, kind: str, is_of_kind: Callable[[bytes], bool]) -> None:
    """Only a file that the same command wrote may be replaced."""
    with writing(path):
        if path.suffix.lower() not in (".yaml", ".yml") or (path.exists() and not path.is_file()):
            raise InputError(f"-o {path}: give a file name that ends in .yaml")
        if path.exists() and not is_of_kind(path.read_bytes()):
            raise InputError(f"-o {path}: exists and is not an earlier {kind}; give another name")


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"-o {path}: cannot write here: {error.strerror}") from None
