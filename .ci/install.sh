#!/usr/bin/env bash
# Installs the last commit from a wheel and from its git URL, and runs each away from the checkout.
# Needs ./run setup, and ccache or the right to install it.
set -euo pipefail
cd "$(dirname "$0")/.."
checkout=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Only the installed programs may be found. The pins keep a new release from breaking this check.
uv() { "$checkout/.venv/bin/uv" --quiet "$@"; }
python=$(realpath .venv/bin/python)
export PATH=/usr/local/bin:/usr/bin:/bin UV_PYTHON=$python
unset VIRTUAL_ENV PYTHONPATH
grep -o '^[a-z][^\]*' requirements.txt >"$work/pins.txt"
export UV_CONSTRAINT=$work/pins.txt UV_BUILD_CONSTRAINT=$work/pins.txt

# Compiling takes most of the time, and ./run has already done it with the optimiser.
command -v ccache >/dev/null || apt-get install -qq --no-install-recommends ccache >/dev/null
export SKBUILD_CMAKE_BUILD_TYPE=Unoptimized CMAKE_{C,CXX}_COMPILER_LAUNCHER=ccache
CCACHE_BASEDIR=$("$checkout/.venv/bin/uv" cache dir) # under which both builds happen
export CCACHE_BASEDIR CCACHE_DIR=$work/ccache

# The Python example, twice: the second run resumes from the first one's last checkpoint.
run_example() (
    "$bin/dartio-server" --contact dartio.contact --dir checkpoints 2>server.log &
    trap 'kill $! && wait' EXIT
    for step in 0 30; do
        said=$("$bin/python" "$checkout/runtime/examples/checkpoint.py")
        [[ $said == "starting after step $step" ]]
    done
)

copy_a_file() (
    "$bin/dartio-receiver" --contact receiver.contact --dir copies 2>receiver.log &
    trap 'kill $! && wait' EXIT
    until [[ -e receiver.contact ]]; do kill -0 $! && sleep 0.01 || exit; done
    "$bin/dartio-copy" --to receiver.contact report.html >/dev/null
    cmp report.html copies/report.html
)

# Installs the package $2, runs a shipped scenario in $work/$1, and removes the package again.
try() {
    local small=(gtc-laptop --set clients=2 --set workload.steps=13 --set workload.compute=10ms)
    mkdir "$work/$1" && cd "$work/$1"
    uv pip install --python "$bin/python" "$2"
    for command in emulate simulate; do
        "$bin/dartio" "$command" "${small[@]}" -o "$command" >/dev/null
        grep -q '"bytes_delivered": [1-9]' "$command/summary.json"
    done
    "$bin/dartio" report emulate simulate -o report.html >/dev/null
    "$bin/dartio-job" --help >/dev/null
    for part in "$checkout"/deploy/job/*; do test -e "$bin/${part##*/}"; done
    run_example
    "$bin/dartio-operate" --dir checkpoints --operator zstd --operator hdf5 >/dev/null # finds them
    copy_a_file
    "$bin/dartio" run --dir run -o wrapped --intercept '*.ckpt' -- \
        dd if=/dev/zero of=run/a.ckpt bs=1k count=9 status=none
    grep -q '"bytes_delivered": 9216' wrapped/summary.json
    uv pip uninstall --python "$bin/python" dartio
    echo "installed from $1: the commands and the example ran ($SECONDS s so far)"
}

uv venv "$work/environment"
bin=$work/environment/bin

# The wheel is made from the source archive, and the sources are gone before it is used.
git clone --quiet . "$work/sources"
uv build "$work/sources" --out-dir "$work/dist"
rm -rf "$work/sources"
try wheel "$work"/dist/dartio-*.whl
try git "git+file://$checkout@$(git -C "$checkout" rev-parse HEAD)"
