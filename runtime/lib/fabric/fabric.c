#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"
#include "base/units.h"
#include "fabric/provider.h"
#include "fabric/shm.h"
#include "fabric/slingshot.h"

#include <errno.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

/* A provider that cannot wake us is polled, less and less often. On shm, hundreds of clients that
 * wait in line must leave the server some of the processor. Elsewhere a read may take many calls
 * by its target, which learns of it only by making them. */
#define POLL_MIN_NS (20 * (uint64_t)1000)
#define POLL_MAX_NS DIO_MILLISECOND_NS
#define SHM_TARGET_POLL_MAX_NS (100 * DIO_MILLISECOND_NS)

/* A provider's descriptor is trusted with only so long, for it may not tell of a new connection.
 * Where it does, thousands of clients that wait in line need not keep waking. */
#define SLEEP_MAX_NS (100 * DIO_MILLISECOND_NS)
#define SOUND_SLEEP_MAX_NS DIO_SECOND_NS

enum {
    KEY_ATTEMPTS = 8
};

struct dio_fabric {
    const struct dio_quirks *quirks;
    struct fi_info *info;
    enum dio_fabric_side side;
    uint64_t serial;
    struct fid_fabric *network;
    struct fid_domain *domain;
    struct fid_cq *queue;
    struct fid_av *peers;
    struct fid_ep *endpoint;
    struct dio_fabric_address address;
    struct dio_shm_doorbell *doorbell; /* of a target on shm */
    struct dio_list regions;
    uint8_t scrap; /* what dio_fabric_connect reads into, and its context */
    struct dio_region scrap_region;
    uint64_t insertions; /* into `peers` */
    bool is_shm, can_wait, has_logged_a_failure;
    int wait_fd;
    uint64_t sleep_ns;
};

_Static_assert(sizeof(struct fi_context2) <=
                   sizeof((struct dio_fabric_transfer){0}.provider_scratch),
               "a read begins with the provider's context");

/* A target waits on a descriptor, beside its socket. A reader cannot: on 1.17's "net" the
 * descriptor stays readable after the first completion, which a target never gets. */
static int open_queue(struct dio_fabric *fabric)
{
    bool is_target = fabric->side == DIO_FABRIC_TARGET;
    struct fi_cq_attr attributes = {.format = FI_CQ_FORMAT_CONTEXT, .wait_obj = FI_WAIT_NONE};
    fabric->can_wait = is_target ? fabric->quirks->target_sleeps : fabric->quirks->reader_sleeps;
    if (fabric->can_wait)
        attributes.wait_obj = is_target ? FI_WAIT_FD : FI_WAIT_UNSPEC;
    int status = fi_cq_open(fabric->domain, &attributes, &fabric->queue, NULL);
    if (status == 0 && fabric->can_wait && is_target)
        status = fi_control(&fabric->queue->fid, FI_GETWAIT, &fabric->wait_fd);
    return status;
}

static int enable_endpoint(struct dio_fabric *fabric)
{
    int status = fi_ep_bind(fabric->endpoint, &fabric->peers->fid, 0);
    if (status == 0)
        status = fi_ep_bind(fabric->endpoint, &fabric->queue->fid, FI_TRANSMIT | FI_RECV);
    if (status == 0 && fabric->is_shm) {
        dio_shm_sweep();
        struct dio_fabric_address name = dio_shm_new_address();
        status = fi_setname(&fabric->endpoint->fid, name.bytes, name.length);
    }
    if (status == 0)
        status = fi_enable(fabric->endpoint);
    size_t length = sizeof fabric->address.bytes;
    if (status == 0)
        status = fi_getname(&fabric->endpoint->fid, fabric->address.bytes, &length);
    fabric->address.length = (uint32_t)length;
    if (status == 0 && fabric->quirks->has_vni)
        dio_slingshot_append_vni(fabric->info, &fabric->address);
    return status;
}

static int open_objects(struct dio_fabric *fabric)
{
    struct fi_info *info = fabric->info;
    int status = fi_domain(fabric->network, info, &fabric->domain, NULL);
    if (status)
        return dio_provider_fail(status, "fi_domain");
    status = open_queue(fabric);
    if (status)
        return dio_provider_fail(status, "fi_cq_open");
    struct fi_av_attr peers = {.type = FI_AV_UNSPEC, .count = 16};
    if (fabric->side == DIO_FABRIC_READER)
        peers.count = fabric->is_shm ? 256 : 1024;
    status = fi_av_open(fabric->domain, &peers, &fabric->peers, NULL);
    if (status)
        return dio_provider_fail(status, "fi_av_open");
    status = fi_endpoint(fabric->domain, info, &fabric->endpoint, NULL);
    if (status)
        return dio_provider_fail(status, "fi_endpoint");
    status = enable_endpoint(fabric);
    return status ? dio_provider_fail(status, "fi_enable") : 0;
}

int dio_fabric_open(const char *provider, const char *place, enum dio_fabric_side side,
                    struct dio_fabric **opened)
{
    struct dio_fabric *fabric = calloc(1, sizeof *fabric);
    if (!fabric)
        return dio_fail(-ENOMEM, "out of memory");
    fabric->quirks = dio_quirks_of(provider);
    fabric->is_shm = dio_fabric_is_shm(provider);
    fabric->side = side;
    fabric->serial = dio_random_u64() | 1;
    fabric->wait_fd = -1;
    dio_list_init(&fabric->regions);

    dio_provider_lock();
    int error = dio_provider_find(provider, place, side, &fabric->info);
    if (!error)
        error = dio_provider_open_fabric(fabric->info, &fabric->network);
    if (!error)
        error = dio_fabric_advise(provider, open_objects(fabric));
    dio_provider_unlock();
    if (!error && fabric->is_shm && side == DIO_FABRIC_TARGET)
        error = dio_shm_doorbell_create(&fabric->address, &fabric->doorbell);
    if (error)
        dio_fabric_close(fabric);
    *opened = error ? NULL : fabric;
    return error;
}

static void close_regions(struct dio_fabric *fabric)
{
    dio_list_each (region, &fabric->regions, struct dio_region, in_fabric)
        dio_fabric_deregister(region);
}

/* Regions outlive the endpoint, which may be using them, unless they are bound to it: then it would
 * refuse to close. */
void dio_fabric_close(struct dio_fabric *fabric)
{
    if (!fabric)
        return;
    if (fabric->doorbell)
        dio_shm_doorbell_remove(&fabric->address);
    dio_shm_doorbell_close(&fabric->doorbell);
    if (fabric->endpoint && fabric->info->domain_attr->mr_mode & FI_MR_ENDPOINT)
        close_regions(fabric);
    if (fabric->endpoint)
        fi_close(&fabric->endpoint->fid);
    close_regions(fabric);
    if (fabric->peers)
        fi_close(&fabric->peers->fid);
    if (fabric->queue)
        fi_close(&fabric->queue->fid);
    if (fabric->domain)
        fi_close(&fabric->domain->fid);
    if (fabric->network)
        fi_close(&fabric->network->fid);
    free(fabric);
}

struct dio_fabric_address dio_fabric_own_address(const struct dio_fabric *fabric)
{
    return fabric->address;
}

uint32_t dio_fabric_peers_max(const char *provider)
{
    return dio_fabric_is_shm(provider) ? DIO_SHM_PEERS_MAX : UINT32_MAX;
}

int dio_fabric_check_reach(const char *provider, const struct dio_fabric_address *own,
                           const struct dio_fabric_address *other)
{
    if (dio_fabric_is_shm(provider))
        return dio_shm_check_reach(other);
    if (own->length != other->length)
        return dio_fail(-ENXIO, "client and server have different kinds of %s address", provider);
    if (dio_quirks_of(provider)->has_vni)
        return dio_fabric_advise(provider, dio_slingshot_check_reach(own, other));
    return 0;
}

/* Whoever has the key can read the memory, so it is as random as the provider allows. */
static uint64_t random_key(const struct fi_domain_attr *domain)
{
    size_t unused_bits = 8 * (sizeof(uint64_t) - dio_min(domain->mr_key_size, sizeof(uint64_t)));
    return dio_random_u64() >> dio_min(unused_bits, 63);
}

/* Hardware pins what is registered, and says little when it may not. */
static int explain_registration(int status, size_t size)
{
    int error = dio_provider_fail(status, "fi_mr_reg");
    struct rlimit locked;
    getrlimit(RLIMIT_MEMLOCK, &locked);
    if (status != -FI_ENOMEM || locked.rlim_cur == RLIM_INFINITY)
        return error;
    return dio_fail(error, "%s; it pins %s more, and ulimit -l allows %s in all: raise that",
                    dio_error_text(), dio_format_quantity(size, DIO_QUANTITY_BYTES).text,
                    dio_format_quantity(locked.rlim_cur, DIO_QUANTITY_BYTES).text);
}

static int register_for(uint64_t access, struct dio_fabric *fabric, const void *memory, size_t size,
                        struct dio_region *region)
{
    const struct fi_domain_attr *domain = fabric->info->domain_attr;
    int status = -FI_ENOKEY; /* the key is taken: likely enough with 4 bytes and many loans */
    for (int attempt = 0; attempt < KEY_ATTEMPTS && status == -FI_ENOKEY; attempt++)
        status = fi_mr_reg(fabric->domain, memory, size, access, 0, random_key(domain), 0,
                           &region->registration, NULL);
    if (status) {
        region->registration = NULL;
        return explain_registration(status, size);
    }
    dio_list_init(&region->in_fabric);
    dio_list_move_to_end(&fabric->regions, &region->in_fabric);
    if (domain->mr_mode & FI_MR_ENDPOINT) {
        status = fi_mr_bind(region->registration, &fabric->endpoint->fid, 0);
        status = status ? status : fi_mr_enable(region->registration);
    }
    if (status) {
        dio_fabric_deregister(region);
        return dio_provider_fail(status, "fi_mr_enable");
    }
    region->key = fi_mr_key(region->registration);
    region->address = domain->mr_mode & FI_MR_VIRT_ADDR ? (uintptr_t)memory : 0;
    return 0;
}

int dio_fabric_register(struct dio_fabric *fabric, const void *memory, size_t size,
                        struct dio_region *region)
{
    uint64_t access = fabric->side == DIO_FABRIC_TARGET ? FI_REMOTE_READ : FI_READ | FI_WRITE;
    return register_for(access, fabric, memory, size, region);
}

int dio_fabric_register_landing(struct dio_fabric *fabric, void *memory, size_t size,
                                struct dio_region *region)
{
    return register_for(FI_REMOTE_WRITE, fabric, memory, size, region);
}

void dio_fabric_deregister(struct dio_region *region)
{
    if (!region->registration)
        return;
    fi_close(&region->registration->fid);
    region->registration = NULL;
    dio_list_remove(&region->in_fabric);
}

static uint64_t next_sleep_ns(struct dio_fabric *fabric, bool busy, uint64_t most_ns)
{
    fabric->sleep_ns =
        busy ? POLL_MIN_NS : dio_min(fabric->sleep_ns * 9 / 8 + POLL_MIN_NS, most_ns);
    return fabric->sleep_ns;
}

/* The core only counts failed reads and tries again. On hardware the reason is what the operator
 * needs, once. */
static void log_failure(struct dio_fabric *fabric, const struct fi_cq_err_entry *failure)
{
    if (fabric->side != DIO_FABRIC_READER || !fabric->quirks->advice ||
        fabric->has_logged_a_failure)
        return;
    fabric->has_logged_a_failure = true;
    char buffer[256] = "";
    const char *detail = fi_cq_strerror(fabric->queue, failure->prov_errno, failure->err_data,
                                        buffer, sizeof buffer);
    dio_provider_fail(-failure->err, "a transfer failed");
    dio_log("%s (%s)", dio_error_text(), detail ? detail : buffer);
}

/* `status` is what reading the queue gave. An error without a context belongs to no read. */
static struct dio_fabric_transfer *completion_of(struct dio_fabric *fabric, ssize_t status,
                                                 const struct fi_cq_entry *entry)
{
    struct fi_cq_err_entry failure = {0};
    bool has_failed = status == -FI_EAVAIL && fi_cq_readerr(fabric->queue, &failure, 0) == 1;
    void *context = status == 1 ? entry->op_context : failure.op_context;
    if (context == &fabric->scrap)
        return NULL;
    if (has_failed)
        log_failure(fabric, &failure);
    struct dio_fabric_transfer *transfer = context;
    if (transfer)
        transfer->error = status == 1 ? 0 : -EIO;
    return transfer;
}

static int insert(struct dio_fabric *fabric, const struct dio_fabric_address *address,
                  fi_addr_t *handle)
{
    if (fi_av_insert(fabric->peers, address->bytes, 1, handle, 0, NULL) != 1)
        return dio_fail(-ENXIO, "libfabric: fi_av_insert refused the peer's address");
    return 0;
}

int dio_fabric_expect_reader(struct dio_fabric *fabric, const struct dio_fabric_address *reader)
{
    fi_addr_t handle;
    return fabric->quirks->target_must_know_reader ? insert(fabric, reader, &handle) : 0;
}

static void serve_reads(struct dio_fabric *fabric)
{
    struct fi_cq_entry entry;
    completion_of(fabric, fi_cq_read(fabric->queue, &entry, 1), &entry);
}

struct dio_fabric_sleep dio_fabric_progress(struct dio_fabric *fabric, bool busy)
{
    if (!fabric->doorbell) {
        serve_reads(fabric);
    } else if (dio_shm_doorbell_try_take(fabric->doorbell)) {
        busy |= dio_shm_doorbell_answer(fabric->doorbell, fabric->peers);
        serve_reads(fabric);
        dio_shm_doorbell_release(fabric->doorbell);
    }
    uint64_t most_ns = fabric->is_shm ? SHM_TARGET_POLL_MAX_NS : POLL_MAX_NS;
    if (!fabric->can_wait)
        return (struct dio_fabric_sleep){-1, dio_now_ns() + next_sleep_ns(fabric, busy, most_ns)};
    struct fid *queue = &fabric->queue->fid;
    bool may_sleep = fi_trywait(fabric->network, &queue, 1) == FI_SUCCESS;
    most_ns = fabric->quirks->wakes_on_connection ? SOUND_SLEEP_MAX_NS : SLEEP_MAX_NS;
    return (struct dio_fabric_sleep){fabric->wait_fd, may_sleep ? dio_now_ns() + most_ns : 0};
}

void dio_fabric_forget(struct dio_fabric *fabric, struct dio_fabric_peer *peer)
{
    if (peer->endpoint_serial == fabric->serial)
        fi_av_remove(fabric->peers, &peer->handle, 1, 0);
    peer->endpoint_serial = 0;
    dio_shm_doorbell_close(&peer->doorbell);
    if (fabric->is_shm)
        dio_shm_sweep();
}

/* The client hears of a push over another connection, so the push should have landed by then. On
 * verbs and opx, which ignore the flag, a late one fails its checksum and is asked for again. */
static ssize_t post(struct dio_fabric *fabric, struct dio_fabric_transfer *transfer)
{
    void *descriptor = fi_mr_desc(transfer->region->registration);
    fi_addr_t peer = transfer->peer->handle;
    if (!transfer->push)
        return fi_read(fabric->endpoint, transfer->local, transfer->length, descriptor, peer,
                       transfer->address, transfer->key, transfer);
    struct iovec local = {transfer->local, transfer->length};
    struct fi_rma_iov remote = {transfer->address, transfer->length, transfer->key};
    struct fi_msg_rma message = {&local, &descriptor, 1, peer, &remote, 1, transfer};
    return fi_writemsg(fabric->endpoint, &message, FI_COMPLETION | FI_DELIVERY_COMPLETE);
}

static int enter_peer(struct dio_fabric *fabric, struct dio_fabric_peer *peer)
{
    if (peer->endpoint_serial == fabric->serial)
        return 0;
    if (fabric->is_shm && fabric->insertions++ >= DIO_SHM_INSERTIONS_MAX)
        return dio_fail(-EXFULL, "the endpoint can take no more peers");
    int error = insert(fabric, &peer->address, &peer->handle);
    if (!error)
        peer->endpoint_serial = fabric->serial;
    return error;
}

bool dio_fabric_takes_connections(const struct dio_fabric *fabric)
{
    return fabric->quirks->connects_on_demand;
}

int dio_fabric_connect(struct dio_fabric *fabric, struct dio_fabric_peer *peer, uint64_t address,
                       uint64_t key)
{
    if (!fabric->quirks->connects_on_demand)
        return 0;
    struct dio_region *region = &fabric->scrap_region;
    int error = enter_peer(fabric, peer);
    if (!error && !region->registration)
        error = dio_fabric_register(fabric, &fabric->scrap, 1, region);
    return error
               ? error
               : (int)fi_read(fabric->endpoint, &fabric->scrap, 1, fi_mr_desc(region->registration),
                              peer->handle, address, key, &fabric->scrap);
}

static int start_transfer(struct dio_fabric *fabric, struct dio_fabric_transfer *transfer)
{
    int error = enter_peer(fabric, transfer->peer);
    if (error)
        return error;
    ssize_t status = post(fabric, transfer);
    if (status == 0)
        fabric->sleep_ns = 0;
    if (status == 0 || status == -FI_EAGAIN)
        return (int)status;
    return dio_provider_fail(status, transfer->push ? "fi_writemsg" : "fi_read");
}

int dio_fabric_start_transfer(struct dio_fabric *fabric, struct dio_fabric_transfer *transfer)
{
    struct dio_fabric_peer *peer = transfer->peer;
    if (!fabric->is_shm)
        return start_transfer(fabric, transfer);
    int error = peer->doorbell ? 0 : dio_shm_doorbell_open(&peer->address, &peer->doorbell);
    if (error || !dio_shm_doorbell_try_take(peer->doorbell))
        return error ? error : -EAGAIN;
    error = dio_shm_doorbell_ring(peer->doorbell, &fabric->address)
                ? start_transfer(fabric, transfer)
                : -EAGAIN;
    dio_shm_doorbell_release(peer->doorbell);
    return error;
}

struct dio_fabric_transfer *dio_fabric_complete(struct dio_fabric *fabric, int timeout_ms)
{
    struct fi_cq_entry entry;
    bool waits = fabric->can_wait && timeout_ms > 0;
    ssize_t status = waits ? fi_cq_sread(fabric->queue, &entry, 1, NULL, timeout_ms)
                           : fi_cq_read(fabric->queue, &entry, 1);
    if (status == -FI_EAGAIN && !waits && timeout_ms > 0)
        dio_sleep_until(dio_now_ns() + next_sleep_ns(fabric, false, POLL_MAX_NS));
    return completion_of(fabric, status, &entry);
}

void dio_fabric_interrupt(struct dio_fabric *fabric)
{
    if (fabric->can_wait)
        fi_cq_signal(fabric->queue);
}
