/*
 * The fabric's own speed: a loop of fi_read straight out of the application's memory, with no copy,
 * no checksum and no protocol. It takes from the runtime only the choice of provider.
 */
#include "contender.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "fabric/provider.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

enum {
    READS_IN_FLIGHT = 2, /* more are slower: their buffers crowd each other out of the cache */
    NAP_NS = 100000,
};

struct end {
    struct fi_info *info;
    bool is_shm;
    struct fid_fabric *fabric;
    struct fid_domain *domain;
    struct fid_cq *queue;
    struct fid_av *peers;
    struct fid_ep *endpoint;
    struct fid_mr *region;
    fi_addr_t other;
};

/* From the target: read these files, out of the region that starts with file 0. */
struct order {
    uint64_t first_file, files, address, key;
};

struct slot {
    struct fi_context2 context;
    uint8_t *bytes;
    uint64_t file, offset, size_bytes;
};

static void check(long status, const char *call)
{
    if (status < 0) {
        dio_provider_fail(status, call);
        dio_die(1);
    }
}

static void open_end(struct end *end, const char *provider, enum dio_fabric_side side, int link)
{
    end->is_shm = strcmp(provider, "shm") == 0;
    dio_provider_lock();
    if (dio_provider_find(provider, "127.0.0.1", side, &end->info) != 0 ||
        dio_provider_open_fabric(end->info, &end->fabric) != 0)
        dio_die(1);
    struct fi_cq_attr queue = {.format = FI_CQ_FORMAT_CONTEXT};
    queue.wait_obj = end->is_shm ? FI_WAIT_NONE : FI_WAIT_UNSPEC;
    check(fi_domain(end->fabric, end->info, &end->domain, NULL), "fi_domain");
    check(fi_cq_open(end->domain, &queue, &end->queue, NULL), "fi_cq_open");
    check(fi_av_open(end->domain, &(struct fi_av_attr){.count = 2}, &end->peers, NULL), "fi_av");
    check(fi_endpoint(end->domain, end->info, &end->endpoint, NULL), "fi_endpoint");
    check(fi_ep_bind(end->endpoint, &end->peers->fid, 0), "fi_ep_bind");
    check(fi_ep_bind(end->endpoint, &end->queue->fid, FI_TRANSMIT | FI_RECV), "fi_ep_bind");
    check(fi_enable(end->endpoint), "fi_enable");
    dio_provider_unlock();

    char address[256] = "";
    check(fi_getname(&end->endpoint->fid, address, &(size_t){sizeof address}), "fi_getname");
    send_all(link, address, sizeof address);
    receive_all(link, address, sizeof address);
    if (fi_av_insert(end->peers, address, 1, &end->other, 0, NULL) != 1)
        fail("fi_av_insert refused the other end's address");
}

static void expose(struct end *end, const uint8_t *bytes, uint64_t size_bytes, uint64_t access)
{
    check(fi_mr_reg(end->domain, bytes, size_bytes, access, 0, 1, 0, &end->region, NULL), "fi_mr");
}

/* Sleeps for up to a millisecond. shm has no wait that does not spin. */
static struct slot *complete(struct end *end)
{
    struct fi_cq_entry entry;
    ssize_t status = end->is_shm ? fi_cq_read(end->queue, &entry, 1)
                                 : fi_cq_sread(end->queue, &entry, 1, NULL, 1);
    if (status == 1)
        return entry.op_context;
    if (status != -FI_EAGAIN)
        check(status, "fi_cq_read");
    if (end->is_shm)
        dio_sleep_until(dio_now_ns() + NAP_NS);
    return NULL;
}

/* Returns false if the provider is not ready for it. */
static bool start_read(struct end *end, const struct order *order, struct slot *slot)
{
    ssize_t status =
        fi_read(end->endpoint, slot->bytes, slot->size_bytes, fi_mr_desc(end->region), end->other,
                order->address + payload_start(slot->file) + slot->offset, order->key, slot);
    if (status != -FI_EAGAIN)
        check(status, "fi_read");
    return status == 0;
}

static void read_files(struct end *end, const struct order *order, uint64_t file_bytes,
                       uint8_t *pool)
{
    struct slot slots[READS_IN_FLIGHT], *idle[READS_IN_FLIGHT];
    size_t idle_count = READS_IN_FLIGHT;
    for (size_t i = 0; i < READS_IN_FLIGHT; i++) {
        slots[i].bytes = pool + i * BLOCK_BYTES;
        idle[i] = &slots[i];
    }
    uint64_t all_bytes = order->files * file_bytes;
    for (uint64_t asked_bytes = 0; asked_bytes < all_bytes || idle_count < READS_IN_FLIGHT;) {
        for (; asked_bytes < all_bytes && idle_count > 0; idle_count--) {
            struct slot *slot = idle[idle_count - 1];
            slot->file = order->first_file + asked_bytes / file_bytes;
            slot->offset = asked_bytes % file_bytes;
            slot->size_bytes = dio_min(BLOCK_BYTES, file_bytes - slot->offset);
            if (!start_read(end, order, slot))
                break;
            asked_bytes += slot->size_bytes;
        }
        struct slot *done = complete(end);
        if (done) {
            payload_spot_check(done->bytes, done->file, done->offset, done->size_bytes);
            idle[idle_count++] = done;
        }
    }
}

static void run_reader(const struct job *job, int link)
{
    struct end end;
    uint8_t *pool = warm_memory(READS_IN_FLIGHT * BLOCK_BYTES);
    open_end(&end, job->contender->name, DIO_FABRIC_READER, link);
    expose(&end, pool, READS_IN_FLIGHT * BLOCK_BYTES, FI_READ);
    for (uint64_t pass = 0; pass < job->passes; pass++) {
        struct order order;
        receive_all(link, &order, sizeof order);
        read_files(&end, &order, job->file_bytes, pool);
        send_receipt(link);
    }
    fi_close(&end.endpoint->fid);
}

struct target {
    struct end end;
    struct order order;
};

static void join(struct client *client)
{
    struct target *target = client->state = dio_must_allocate(sizeof *target);
    open_end(&target->end, client->job->contender->name, DIO_FABRIC_TARGET, client->link);
}

static void put(struct client *client, uint64_t file, const uint8_t *bytes)
{
    struct target *target = client->state;
    if (file == 0) {
        expose(&target->end, bytes, payload_span_bytes(client->job), FI_REMOTE_READ);
        int mode = target->end.info->domain_attr->mr_mode;
        target->order.address = mode & FI_MR_VIRT_ADDR ? (uintptr_t)bytes : 0;
        target->order.key = fi_mr_key(target->end.region);
    }
}

/* One order for the whole pass, so that the reader never pauses. */
static void drain(struct client *client)
{
    struct target *target = client->state;
    target->order.files = client->undelivered;
    send_all(client->link, &target->order, sizeof target->order);
    while (recv(client->link, &client->received_ns, sizeof client->received_ns, MSG_DONTWAIT) <= 0)
        complete(&target->end);
    target->order.first_file += target->order.files;
}

static void leave(struct client *client)
{
    struct target *target = client->state;
    fi_close(&target->end.endpoint->fid); /* on shm, this removes its file */
    free(target);
}

const struct contender contenders[] = {
    {"tcp", run_reader, join, put, drain, leave},
    {"shm", run_reader, join, put, drain, leave},
    {0},
};
