#!/usr/bin/env bash
# Runs the verbs tests on Soft-RoCE in a guest; the arguments go to pytest. Needs ./run test first.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ -z ${DARTIO_TEST_RDMA_INTERFACE-} ]]; then
    exec runtime/tests/guest/boot env DARTIO_TEST_RDMA_INTERFACE=ib0 \
        DARTIO_BUILD_DIR="${DARTIO_BUILD_DIR:-build/test}" .ci/verbs.sh "$@"
fi

modprobe --all dummy rdma_rxe rdma_ucm ib_uverbs
ip link add ib0 mtu 9000 type dummy
ip address add 10.9.0.1/24 dev ib0
ip link set ib0 up
rdma link add rxe0 type rxe netdev ib0
ulimit -l unlimited

export FI_UNIVERSE_SIZE=16 # or rxm asks for a longer completion queue than Soft-RoCE has
PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec .venv/bin/pytest -q --color=no --basetemp /run/tests \
    runtime/tests/test_verbs.py "$@"
