#!/usr/bin/env bash
# usage: write.sh ARCHIVE
# Writes one of everything that users store, with the dartio on PATH, and packs it for
# test_released.py. Run it once for each release that changes a format. Links into a target are
# absolute, so this and the test both work in a /mnt of their own.
set -euo pipefail
if [[ ${1-} != --inside ]]; then
    exec unshare --map-root-user --mount --uts "$0" --inside "$(realpath "${1:?}")"
fi
mount -t tmpfs fixtures /mnt && cd /mnt && hostname node
export DARTIO_BUFFER=1MiB

write_steps() {
    python - <<'PYTHON'
import numpy as np
import dartio

for rank in range(2):
    with dartio.Client(rank=rank, ranks=2, run="first") as client:
        for step in (1, 2, 3, 4)[: 4 - rank]:  # the last is never complete
            with client.open_step("bytes", step) as stream:
                stream.write(bytes([step, rank]) * 5000)
            with client.open_step("arrays", step) as stream:
                rows = np.arange(24.0).reshape(4, 6)[2 * rank : 2 * rank + 2] * step
                stream.put("T", rows, shape=(4, 6), start=(2 * rank, 0))
                stream.put_attribute("unit", "K", variable="T")
        with client.open(f"plain/{rank}", "wb") as stream:
            stream.write(b"notes %d" % rank)
PYTHON
}

fill() {
    dartio-server --contact dartio.contact --buffer-size 4KiB --dir "$@" &
    write_steps
    cp dartio.contact server.contact
    kill $! && wait $!
}

fill ordinary --operator stats --operator index --operator hdf5
fill pruned --keep 2
fill spread --target /mnt/target-a --target /mnt/target-b
sed -i 's/^secret .*/secret '"$(printf '%064d' 0)"/ server.contact

small=(gtc-laptop --set clients=2 --set workload.steps=13 --set workload.compute=10ms)
dartio emulate "${small[@]}" --set workload.outputs.restart.size=10kB -o emulated
dartio simulate "${small[@]}" -o simulated
dartio run --dir intercepted -o wrapped --intercept '*.ckpt' -- python -c \
    'for step in "123": open(f"intercepted/{step}.ckpt", "w").write(step * 9000)'
rm -f dartio.contact*
tar --create --xz --sort=name --format=posix --numeric-owner --file "$2" .
