#!/usr/bin/env bash
# Builds the runtime as RHEL 8 would, and for 64-bit Arm, and runs tests on both. Needs ./run setup.
set -euo pipefail
cd "$(dirname "$0")/.."
work=$PWD/build/portability

build() {
    local directory=$work/$1
    cmake -S runtime -B "$directory" -G Ninja --log-level=WARNING -DDARTIO_TESTS=ON \
        -DDARTIO_HDF5=OFF -DCMAKE_C_FLAGS='-Werror -Wno-deprecated-declarations' "${@:2}"
    cmake --build "$directory" -- --quiet
}

# GCC 8, glibc 2.28 and OpenSSL 1.1.1. The programs run on that glibc too, by its own loader.
try_old_linux() {
    local prefix=$work/rhel8-tools
    local sysroot=$prefix/x86_64-conda-linux-gnu/sysroot
    [[ -e $prefix/lib/libfabric.so.1 ]] ||
        micromamba create --quiet --yes --prefix "$prefix" --override-channels \
            --channel conda-forge sysroot_linux-64=2.28 {gcc,gfortran}_impl_linux-64=8 \
            openssl=1.1.1 libfabric xxhash zstd cmocka
    ln -sf /usr/include/rdma/{fabric,fi_*}.h "$prefix/include/rdma" # the package has no headers
    local paths=$sysroot/lib64:$prefix/lib
    build rhel8 -DCMAKE_{FIND_ROOT,PREFIX}_PATH="$prefix" -DCMAKE_SYSROOT="$sysroot" \
        -DCMAKE_C_COMPILER="$prefix/bin/x86_64-conda-linux-gnu-gcc" \
        -DCMAKE_Fortran_COMPILER="$prefix/bin/x86_64-conda-linux-gnu-gfortran" \
        -DCMAKE_EXE_LINKER_FLAGS="-Wl,--dynamic-linker=$sysroot/lib64/ld-2.28.so \
            -Wl,--disable-new-dtags,-rpath,$paths,-rpath-link,$paths"
    ctest --test-dir "$work/rhel8" --output-on-failure --exclude-regex faults
    DARTIO_BUILD_DIR=$work/rhel8 .venv/bin/pytest -q -n 3 \
        runtime/tests/test_{transfer,read,api,copy,portability}.py
}

# Debian's packages for Arm are unpacked privately, with all that they depend on.
unpack_arm_packages() {
    local state=$work/arm-apt package
    local options=(-qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o Dir::State="$state"
        -o Dir::State::status="$state/status" -o Dir::Cache="$state" -o APT::Sandbox::User=root)
    mkdir -p "$state"/{lists,archives}/partial && touch "$state/status"
    apt-get "${options[@]}" -o APT::Update::Post-Invoke= update
    apt-get "${options[@]}" install --download-only --no-install-recommends \
        libcmocka-dev libfabric-dev libssl-dev libxxhash-dev libzstd-dev
    for package in "$state"/archives/*.deb; do dpkg-deb --extract "$package" "$1"; done
    find "$1" -type l -lname '/*' -printf '%l\0%p\0' |
        while read -rd '' target && read -rd '' link; do ln -sfn "$1$target" "$link"; done
    touch "$1/unpacked"
}

try_arm() {
    local sysroot=$work/arm-root
    [[ -e $sysroot/unpacked ]] || unpack_arm_packages "$sysroot"
    build arm -DCMAKE_SYSTEM_NAME=Linux -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DDARTIO_FORTRAN=OFF \
        -DCMAKE_C_COMPILER=aarch64-linux-gnu-gcc -DCMAKE_SYSROOT="$sysroot" \
        -DCMAKE_CROSSCOMPILING_EMULATOR="qemu-aarch64;-L;$sysroot"
    ctest --test-dir "$work/arm" --output-on-failure --exclude-regex 'faults|catches|symbols'
    DARTIO_BUILD_DIR=$work/arm DARTIO_TEST_EMULATOR="qemu-aarch64 -L $sysroot" \
        .venv/bin/pytest -q runtime/tests/test_transfer.py -k 'interleaved or one_name'
}

try_old_linux
try_arm
