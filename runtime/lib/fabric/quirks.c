/* The entries for cxi, efa and opx follow libfabric 2.1's manual and source, and have run only
 * against tests/shim. */
#include "fabric/quirks.h"

#include <rdma/fabric.h>
#include <string.h>

const struct dio_quirks dio_quirks_table[] = {
    {
        .name = "tcp",
        .addressing = DIO_AT_ANY_IP,
        .tunings = {{"FI_TCP_MAX_RX_SIZE", "512"}}, /* a client takes 1.5 MB instead of 17 */
        .target_sleeps = true,
        .wakes_on_connection = true,
        .connects_on_demand = true,
        .reader_sleeps = true,
        .thread_safe = true,
    },
    {
        .name = "shm", /* it spins in any kind of wait */
        .addressing = DIO_AT_DEV_SHM,
        .thread_safe = true,
    },
    {
        .name = "verbs",
        .layered_name = "verbs;ofi_rxm", /* not rxd, which copies through datagrams */
        /* Each client pins this many of the server's receive buffers, which stay empty. Their size
         * must be left alone: rxm refuses a peer with another, such as a rank whose MPI has loaded
         * libfabric first.
         * Unless they are shared, a client can crash in fi_cq_read when its server dies just after
         * connecting, and on 1.17 a forked child's own client is never read. */
        .tunings = {{"FI_OFI_RXM_MSG_RX_SIZE", "16", .reader_only = true},
                    {"FI_OFI_RXM_USE_SRX", "1", .reader_only = true}},
        .target_sleeps = true,
        .reader_sleeps = true,
        .thread_safe = true,
        .connects_on_demand = true,
        .advice = "verbs needs an IP address on the RDMA interface, a route between the two nodes' "
                  "addresses, and the same FI_OFI_RXM_BUFFER_SIZE on both",
    },
    {
        .name = "cxi",
        /* Its own keys name the registration cache, and go on working after a region is closed. */
        .refused_mr_modes = FI_MR_PROV_KEY,
        .target_sleeps = true, /* a reader could not be woken: there is no fi_cq_signal */
        .has_vni = true,
        .advice = "cxi needs one VNI for clients and servers: start both in one job, with "
                  "srun --network=job_vni,single_node_vni or mpiexec --single-node-vni",
    },
    {
        .name = "efa",                  /* it has no wait objects */
        .shunned_fabric = "efa-direct", /* cannot emulate a read that the device lacks */
        .extra_caps = FI_REMOTE_COMM,   /* alone, this keeps shm and its faults out of it */
        /* What the device needs is a handle for the reader's device, so it outlasts a reopening
         * of the reader's endpoint. The provider's handshake introduces the new one. */
        .target_must_know_reader = true,
        .advice = "efa needs an EFA device on both nodes, and a security group that allows all "
                  "traffic to and from itself",
    },
    {
        .name = "opx", /* it opens a queue with any wait object, and has none */
        .domain_chooser = "FI_OPX_HFI_SELECT",
        .advice = "opx needs an active port, a free context for each client, and the same "
                  "FI_OPX_UUID in clients and servers",
    },
    {NULL},
};

const struct dio_quirks *dio_quirks_of(const char *provider)
{
    size_t length = strcspn(provider, ";");
    const struct dio_quirks *quirks = dio_quirks_table;
    while (quirks->name &&
           (strlen(quirks->name) != length || strncasecmp(quirks->name, provider, length) != 0))
        quirks++;
    return quirks;
}
