#!/usr/bin/env bash
# usage: .ci/power-cuts.sh [CUTS]
# Cuts a guest's power that many times, twice by default, as it writes. Needs ./run test first.
set -euo pipefail
cd "$(dirname "$0")/.."

PATH=$PATH:/usr/sbin DARTIO_TEST_POWER_CUTS=${1:-2} \
    exec .venv/bin/pytest -q runtime/tests/test_power_cuts.py
