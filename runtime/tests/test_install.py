"""The examples, built against an installed library in each way that the docs give."""

import array
import re
import shutil
from pathlib import Path

import pytest
from installed import EXAMPLES, STRICT_FORTRAN, Installation, run
from rig import ROOT, delivered

C_EXAMPLE = EXAMPLES / "checkpoint.c"
FORTRAN_EXAMPLE = EXAMPLES / "fortran" / "checkpoint.f90"
pytestmark = pytest.mark.unsanitized


@pytest.fixture
def installation(tmp_path):
    return Installation(tmp_path / "prefix")


def compile_c(directory, *flags):
    warnings = ["-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    run("cc", *warnings, C_EXAMPLE, *flags, "-o", directory / "checkpoint")


def build_with_cmake(project, installation, directory):
    package = f"-Ddartio_DIR={installation.library.parent}/cmake/dartio"
    run("cmake", "-S", project, "-B", directory, package, FC="gfortran")
    run("cmake", "--build", directory)


def c_with_pkg_config(installation, directory):
    flags = installation.pkg_config("--cflags", "--libs", "dartio")
    compile_c(directory, *flags, installation.rpath)


def c_statically(installation, directory):
    flags = installation.pkg_config("--cflags", "--libs", "--static", "dartio")
    flags[flags.index("-ldartio")] = "-l:libdartio.a"
    compile_c(directory, *flags)


def c_with_cmake(installation, directory):
    build_with_cmake(C_EXAMPLE.parent, installation, directory)


def fortran_with_pkg_config(installation, directory):
    installation.compile_fortran(FORTRAN_EXAMPLE, directory)


def fortran_with_cmake(installation, directory):
    build_with_cmake(FORTRAN_EXAMPLE.parent, installation, directory)
    assert not (directory / "dartio_fortran").exists(), "the installed module should have served"


def fortran_from_source(installation, directory):
    """With eight-byte default integers, which the compiled module does not serve."""
    source = shutil.copy(installation.prefix / "include" / "dartio.f90", directory)
    flags = [*installation.pkg_config("--libs", "dartio"), installation.rpath, "-o", "checkpoint"]
    options = [*STRICT_FORTRAN, "-fdefault-integer-8"]
    run("gfortran", *options, source, FORTRAN_EXAMPLE, *flags, cwd=directory)


def fortran_with_cmake_and_another_compiler(installation, directory):
    package = installation.library.parent / "cmake" / "dartio" / "dartio-config.cmake"
    package.write_text(package.read_text().replace("GNU", "Cray"))
    (installation.prefix / "include" / "dartio.mod").write_text("as another compiler wrote it")
    build_with_cmake(FORTRAN_EXAMPLE.parent, installation, directory)


@pytest.mark.parametrize(
    "build",
    [
        c_with_pkg_config,
        c_statically,
        c_with_cmake,
        fortran_with_pkg_config,
        fortran_with_cmake,
        pytest.param(fortran_from_source, marks=pytest.mark.slow),
        pytest.param(fortran_with_cmake_and_another_compiler, marks=pytest.mark.slow),
    ],
)
def test_the_example_writes_its_checkpoints_and_resumes(rig, installation, build):
    build(installation, rig.home)
    rig.server()
    example = rig.home / "checkpoint"
    assert run(example, 15, DARTIO_CONTACT=rig.contact) == ""
    assert run(example, 20, DARTIO_CONTACT=rig.contact) == "resumed from step 10\n"
    assert delivered(rig.out) == {
        f"restart/{step}/0": array.array("d", range(0, step * 1_000_000, step)).tobytes()
        for step in (10, 20)
    }


@pytest.mark.parametrize(
    ("example", "page"), [(C_EXAMPLE, "api.md"), (FORTRAN_EXAMPLE, "fortran.md")]
)
def test_the_docs_show_that_very_example(example, page):
    assert example.read_text() in (ROOT / "docs/reference" / page).read_text()


def test_what_is_installed_finds_an_openssl_in_a_prefix_of_its_own(tmp_path):
    system = Path(run("pkg-config", "--variable=libdir", "openssl").strip())
    libraries, build = tmp_path / "openssl" / "lib", tmp_path / "build"
    libraries.mkdir(parents=True)
    for library in (*system.glob("libssl.so*"), *system.glob("libcrypto.so*")):
        (libraries / library.name).symlink_to(library)
    flags = [f"-DCMAKE_PREFIX_PATH={libraries.parent}", "-DDARTIO_FORTRAN=OFF", "-DDARTIO_HDF5=OFF"]
    run("cmake", "-S", ROOT / "runtime", "-B", build, *flags)

    # What the installation would do, for a build takes too long.
    run_paths = re.findall(r'NEW_RPATH "(.*)"', (build / "cmake_install.cmake").read_text())
    assert run_paths and all(str(libraries) in run_path.split(":") for run_path in run_paths)


def test_the_library_shows_only_its_api_and_can_neither_exit_nor_print_to_stdout(installation):
    library = installation.library
    exported = run("nm", "-D", "--defined-only", "--just-symbols", library).split()
    assert all(symbol.startswith(("dart_", "DARTIO_")) for symbol in exported)
    imported = {name.split("@")[0] for name in run("nm", "-Du", "--just-symbols", library).split()}
    assert "memcpy" in imported
    assert not imported & {"exit", "_exit", "printf", "puts", "putchar", "stdout", "signal"}
    assert not any(name.startswith(("_gfortran", "CFI_")) for name in imported)
    assert "libgfortran" not in run("readelf", "--dynamic", library)
