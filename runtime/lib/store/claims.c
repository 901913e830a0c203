#include "store/claims.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "core/name.h"
#include "core/table.h"
#include "store/path.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

/*
 * Each rank of a run has a range of bytes in an empty file. A claim is a shared lock on the byte
 * that the client's id picks, so two daemons can hold it for one client, and a lock anywhere else
 * in the range is a rival's. The range's first byte makes claimants take turns.
 */
enum {
    RANGE_BITS = 20,
    RANGE_BYTES = 1 << RANGE_BITS,
    LOCK_FILES = 32, /* a kernel searches a file's locks one by one */
};

#define TURN_PATIENCE_NS DIO_SECOND_NS

struct claim {
    struct dio_table_entry by_rank;
    struct dio_list in_all, holds;
    uint64_t client;
    int file; /* borrowed, or negative */
    off_t range, byte;
};

/* A server that was thought dead may still speak for a client that has moved on, so each link has
 * a hold of its own. */
struct hold {
    struct dio_list in_claim, in_link;
    struct claim *claim;
    const struct dio_list *link;
};

struct dio_claims {
    pthread_mutex_t lock;
    int root;
    uint64_t root_serial;
    struct dio_list all;
    struct dio_table table;
    int files[LOCK_FILES]; /* opened when first needed */
};

struct dio_claims *dio_claims_create(void)
{
    struct dio_claims *claims = dio_must_allocate(sizeof *claims);
    claims->root = -1;
    dio_list_init(&claims->all);
    pthread_mutex_init(&claims->lock, NULL);
    for (size_t i = 0; i < LOCK_FILES; i++)
        claims->files[i] = -1;
    return claims;
}

static void close_directory(struct dio_claims *claims)
{
    for (size_t i = 0; i < LOCK_FILES; i++)
        dio_close(&claims->files[i]);
    dio_close(&claims->root);
}

void dio_claims_destroy(struct dio_claims *claims)
{
    close_directory(claims);
    free(claims);
}

static int lock_file(struct dio_claims *claims, uint32_t rank)
{
    int *file = &claims->files[rank % LOCK_FILES];
    if (*file >= 0 || claims->root < 0)
        return *file;
    char name[32];
    snprintf(name, sizeof name, DIO_RESERVED_PREFIX "/claims/%02" PRIu32, rank % LOCK_FILES);
    int parent = dio_path_open_parent(claims->root, name, true);
    if (parent >= 0)
        *file = openat(parent, dio_path_last_part(name), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    dio_close(&parent);
    return *file;
}

static bool set_lock(int file, short type, off_t byte)
{
    struct flock lock = {.l_type = type, .l_start = byte, .l_len = 1};
    return fcntl(file, F_OFD_SETLK, &lock) == 0;
}

static bool is_locked(int file, off_t from, off_t to)
{
    struct flock lock = {.l_type = F_WRLCK, .l_start = from, .l_len = to - from};
    return from < to && fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
}

/* A turn takes microseconds, unless its daemon was stopped in it. That is just when the client
 * comes here, so we do not wait for long. */
static void await_turn(const struct claim *claim)
{
    uint64_t deadline_ns = dio_now_ns() + TURN_PATIENCE_NS;
    while (!set_lock(claim->file, F_WRLCK, claim->range) && (errno == EAGAIN || errno == EACCES) &&
           dio_now_ns() < deadline_ns)
        dio_sleep_until(dio_now_ns() + DIO_MILLISECOND_NS);
}

/* Returns false if another daemon has shown a rival's. */
static bool show_claim(const struct claim *claim)
{
    if (claim->file < 0)
        return true;
    await_turn(claim);
    bool has_rival = is_locked(claim->file, claim->range + 1, claim->byte) ||
                     is_locked(claim->file, claim->byte + 1, claim->range + RANGE_BYTES);
    if (!has_rival)
        set_lock(claim->file, F_RDLCK, claim->byte);
    set_lock(claim->file, F_UNLCK, claim->range);
    return !has_rival;
}

void dio_claims_show_in(struct dio_claims *claims, int root, uint64_t serial)
{
    pthread_mutex_lock(&claims->lock);
    if (serial > claims->root_serial) {
        close_directory(claims);
        claims->root = fcntl(root, F_DUPFD_CLOEXEC, 0);
        claims->root_serial = serial;
        dio_list_each (claim, &claims->all, struct claim, in_all) {
            claim->file = lock_file(claims, (uint32_t)claim->by_rank.key.serial);
            show_claim(claim);
        }
    }
    pthread_mutex_unlock(&claims->lock);
}

/* Gives the claim that is in force here, which may be a rival's, or NULL if one is elsewhere. */
static struct claim *find_or_make(struct dio_claims *claims, uint64_t client, uint64_t run,
                                  uint32_t rank)
{
    const struct dio_stream_id key = {run, rank};
    struct dio_table_entry *found = dio_table_find(&claims->table, key);
    if (found)
        return DIO_CONTAINER(found, struct claim, by_rank);
    struct claim *claim = dio_must_allocate(sizeof *claim);
    claim->client = client;
    claim->file = lock_file(claims, rank);
    /* Runs are hashes, and the ranks of one never share a range. */
    claim->range = (off_t)((run + rank) << (RANGE_BITS + 2) >> 2);
    claim->byte = claim->range + 1 + (off_t)(client % (RANGE_BYTES - 1));
    if (!show_claim(claim)) {
        free(claim);
        return NULL;
    }
    dio_list_init(&claim->holds);
    dio_list_init(&claim->in_all);
    dio_list_move_to_end(&claims->all, &claim->in_all);
    dio_table_insert(&claims->table, &claim->by_rank, key);
    return claim;
}

static void add_hold(struct claim *claim, struct dio_list *held)
{
    dio_list_each (hold, &claim->holds, struct hold, in_claim) {
        if (hold->link == held)
            return;
    }
    struct hold *hold = dio_must_allocate(sizeof *hold);
    *hold = (struct hold){.claim = claim, .link = held};
    dio_list_init(&hold->in_claim);
    dio_list_init(&hold->in_link);
    dio_list_move_to_end(&claim->holds, &hold->in_claim);
    dio_list_move_to_end(held, &hold->in_link);
}

static void drop_hold(struct dio_claims *claims, struct hold *hold)
{
    struct claim *claim = hold->claim;
    dio_list_remove(&hold->in_claim);
    dio_list_remove(&hold->in_link);
    free(hold);
    if (!dio_list_empty(&claim->holds))
        return;
    if (claim->file >= 0)
        set_lock(claim->file, F_UNLCK, claim->byte);
    dio_table_remove(&claims->table, &claim->by_rank);
    dio_list_remove(&claim->in_all);
    free(claim);
}

int dio_claims_take(struct dio_claims *claims, struct dio_list *held, uint64_t client, uint64_t run,
                    uint32_t rank)
{
    pthread_mutex_lock(&claims->lock);
    struct claim *claim = find_or_make(claims, client, run, rank);
    bool granted = claim && claim->client == client;
    if (granted)
        add_hold(claim, held);
    pthread_mutex_unlock(&claims->lock);
    if (granted)
        return 0;
    return dio_fail(-EEXIST,
                    "another live client is rank %" PRIu32 " of this run; give each process its "
                    "own with the options rank, ranks and run",
                    rank);
}

void dio_claims_release(struct dio_claims *claims, struct dio_list *held, const uint64_t *client)
{
    pthread_mutex_lock(&claims->lock);
    dio_list_each (hold, held, struct hold, in_link) {
        if (!client || hold->claim->client == *client)
            drop_hold(claims, hold);
    }
    pthread_mutex_unlock(&claims->lock);
}
