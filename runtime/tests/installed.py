"""The library as its users meet it: installed under a prefix, and found by their build tools."""

import os
import shlex
import subprocess

from rig import BUILD, PATIENCE_S, ROOT, SANITIZER_FLAGS

EXAMPLES = ROOT / "runtime" / "examples"
STRICT_FORTRAN = ["-std=f2018", "-Wall", "-Wextra", "-Werror"]


def run(*command, cwd=None, **variables):
    words = [str(word) for word in command]
    environment = os.environ | {name: str(value) for name, value in variables.items()}
    return subprocess.check_output(words, text=True, cwd=cwd, env=environment, timeout=PATIENCE_S)


class Installation:
    def __init__(self, prefix):
        run("cmake", "--install", BUILD, "--prefix", prefix, "--component", "library")
        self.prefix = prefix
        (self.library,) = prefix.rglob("libdartio.so")
        self.rpath = f"-Wl,-rpath,{self.library.parent}"

    def pkg_config(self, *question):
        path = self.library.parent / "pkgconfig"
        return shlex.split(run("pkg-config", *question, PKG_CONFIG_PATH=path))

    def compile_fortran(self, source, directory, compiler="gfortran", options=()):
        """Returns the program."""
        flags = [*self.pkg_config("--cflags", "--libs", "dartio-fortran"), self.rpath]
        flags += SANITIZER_FLAGS
        run(compiler, *STRICT_FORTRAN, *options, source, *flags, "-o", source.stem, cwd=directory)
        return directory / source.stem
