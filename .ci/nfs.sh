#!/usr/bin/env bash
# Runs the NFS tests in a guest, which serves a disk to itself; the arguments go to pytest.
# `.ci/nfs.sh -m "slow or not slow"` is the long form. Needs ./run test first.
set -euo pipefail
cd "$(dirname "$0")/.."

boot_guest() {
    disk=$(mktemp)
    trap 'rm -f "$disk"' EXIT
    truncate --size 2G "$disk"
    PATH=$PATH:/usr/sbin mkfs.ext4 -q "$disk"
    GUEST_DISKS=$disk GUEST_CPUS=1 GUEST_TIME_LIMIT_S=${GUEST_TIME_LIMIT_S:-7200} \
        runtime/tests/guest/boot env DARTIO_TEST_NFS_EXPORT=/run/export \
        DARTIO_TEST_PATIENCE_S="${DARTIO_TEST_PATIENCE_S:-300}" \
        DARTIO_BUILD_DIR="${DARTIO_BUILD_DIR:-build/test}" .ci/nfs.sh "$@"
}

# A new server has no locks for clients to reclaim, so it needs no period of grace.
serve() (
    PATH=$GUEST_PACKAGES/sbin:$GUEST_PACKAGES/usr/sbin:$PATH
    export LD_LIBRARY_PATH=$GUEST_PACKAGES/usr/lib/x86_64-linux-gnu
    mkdir -p /var/lib/nfs/{sm,sm.bak,v4recovery} /run/rpcbind
    touch /var/lib/nfs/{etab,rmtab} /etc/exports
    echo '_rpc:x:999:65534::/run/rpcbind:/bin/false' >>/etc/passwd
    mount -t nfsd nfsd /proc/fs/nfsd
    rpcbind
    rpc.statd --no-notify
    exportfs -o rw,fsid=0,no_root_squash,no_subtree_check "*:$1"
    rpc.mountd
    rpc.nfsd 8
    echo Y | tee /proc/fs/nfsd/v4_end_grace >/proc/fs/lockd/nlm_end_grace
)

# NFS 4 makes one client of all the mounts of a network namespace, so each node mounts from one of
# its own. Its programs stay on the common loopback.
wire_node() {
    ip netns add "node$1"
    ip link add "wire$1" up type veth peer wire netns "node$1"
    ip address add "10.8.$1.1/24" dev "wire$1"
    ip -netns "node$1" address add "10.8.$1.2/24" dev wire
    ip -netns "node$1" link set wire up
}

if [[ -z ${DARTIO_TEST_NFS_EXPORT-} ]]; then
    boot_guest "$@"
    exit
fi

modprobe --all virtio_blk crc32c_generic ext4 nfsd nfsv3 nfsv4 veth
mkdir "$DARTIO_TEST_NFS_EXPORT"
mount -t ext4 /dev/vda "$DARTIO_TEST_NFS_EXPORT"
serve "$DARTIO_TEST_NFS_EXPORT"
for node in 1 2 3; do wire_node "$node"; done

export FI_PROVIDER=tcp,net,ofi_rxm # the others take long to find that they have no NIC
PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 exec .venv/bin/pytest -q --color=no \
    --basetemp "$DARTIO_TEST_NFS_EXPORT/tests" runtime/tests/test_nfs.py "$@"
