#include "store/claims.h"

#include "base/array.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"
#include "core/name.h"
#include "core/table.h"
#include "store/fs.h"
#include "store/path.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdio.h>

/*
 * Each rank of a run has a range of bytes in an empty file. A claim is a shared lock on the byte
 * that the client's id picks, so two daemons can hold it for one client, and a lock anywhere else
 * in the range is a rival's. A daemon locks first and looks second, so of two rivals at least one
 * sees the other.
 */
enum {
    RANGE_BITS = 20,
    RANGE_BYTES = 1 << RANGE_BITS,
    LOCK_FILES = 32,   /* a kernel searches a file's locks one by one */
    ATTEMPTS = 6,      /* rivals that see each other both step back, and try again */
    BACKOFF_RATIO = 8, /* to the time of an attempt */
};

#define BACKOFF_MIN_NS (10 * DIO_MILLISECOND_NS)
#define BACKOFF_MAX_NS (200 * DIO_MILLISECOND_NS)

/* The lock files of one destination directory. */
struct board {
    atomic_uint users;
    int root;
    atomic_int files[LOCK_FILES]; /* opened when first needed */
};

struct claim {
    struct dio_table_entry by_rank;
    struct dio_list in_all, holds;
    uint64_t client;
    uint32_t rank;
    uint64_t range, byte;
    struct board *board; /* where it is shown, or NULL */
    bool is_busy;        /* a thread is bringing its lock up to date */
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
    pthread_cond_t settled;
    struct board *board;
    uint64_t board_serial;
    struct dio_list all;
    struct dio_table table;
};

typedef DIO_ARRAY(struct claim *) claim_array;

/* The locks. Nothing here holds the mutex. */

static struct board *open_board(int root)
{
    struct board *board = dio_must_allocate(sizeof *board);
    board->users = 1;
    board->root = dio_fs_open(root, ".", O_RDONLY | O_DIRECTORY, 0);
    for (size_t i = 0; i < LOCK_FILES; i++)
        board->files[i] = -1;
    return board;
}

static void leave_board(struct board *board)
{
    if (!board || --board->users > 0)
        return;
    for (size_t i = 0; i < LOCK_FILES; i++)
        dio_fs_close(&(int){board->files[i]});
    dio_fs_close(&board->root);
    free(board);
}

static int lock_file(struct board *board, uint32_t rank)
{
    atomic_int *file = &board->files[rank % LOCK_FILES];
    if (*file >= 0 || board->root < 0)
        return *file;
    char name[32];
    snprintf(name, sizeof name, DIO_RESERVED_PREFIX "/claims/%02" PRIu32, rank % LOCK_FILES);
    int parent = dio_path_open_parent(board->root, name, true);
    int fd =
        parent < 0 ? parent : dio_fs_open(parent, dio_path_last_part(name), O_RDWR | O_CREAT, 0666);
    dio_fs_close(&parent);
    if (fd >= 0 && !atomic_compare_exchange_strong(file, &(int){-1}, fd))
        dio_fs_close(&fd);
    return *file;
}

static bool is_locked(int file, uint64_t from, uint64_t to)
{
    return from < to && dio_fs_test_lock(file, from, to - from) == -EAGAIN;
}

/* A test does not see this daemon's own lock, so the first usually settles it. */
static bool has_rival(const struct claim *claim, int file)
{
    uint64_t end = claim->range + RANGE_BYTES;
    return is_locked(file, claim->range, end) &&
           (is_locked(file, claim->range, claim->byte) || is_locked(file, claim->byte + 1, end));
}

static void back_off(uint64_t attempt_ns)
{
    uint64_t most_ns = dio_min(dio_max(BACKOFF_RATIO * attempt_ns, BACKOFF_MIN_NS), BACKOFF_MAX_NS);
    dio_sleep_until(dio_now_ns() + dio_random_u64() % most_ns);
}

/* Returns false if another daemon has shown a rival's. */
static bool show(const struct claim *claim, struct board *board)
{
    int file = lock_file(board, claim->rank);
    for (int attempt = 1;; attempt++) {
        uint64_t began_ns = dio_now_ns();
        if (file < 0 || dio_fs_lock(file, DIO_FS_SHARED, claim->byte, 1) != 0 ||
            !has_rival(claim, file))
            return true;
        dio_fs_lock(file, DIO_FS_UNLOCKED, claim->byte, 1);
        if (attempt == ATTEMPTS)
            return false;
        back_off(dio_now_ns() - began_ns);
    }
}

static void hide(const struct claim *claim)
{
    int file = claim->board ? claim->board->files[claim->rank % LOCK_FILES] : -1;
    if (file >= 0)
        dio_fs_lock(file, DIO_FS_UNLOCKED, claim->byte, 1);
    leave_board(claim->board);
}

/* The table. */

static struct board *board_for(const struct dio_claims *claims, const struct claim *claim)
{
    return dio_list_empty(&claim->holds) ? NULL : claims->board;
}

/* Lets go of the mutex meanwhile. Returns false if there is a rival. */
static bool move_lock(struct dio_claims *claims, struct claim *claim)
{
    struct board *board = board_for(claims, claim);
    if (board)
        board->users++;
    pthread_mutex_unlock(&claims->lock);
    hide(claim);
    bool is_shown = !board || show(claim, board);
    pthread_mutex_lock(&claims->lock);
    claim->board = board;
    return is_shown;
}

/* For the thread that has made the claim busy. Others may change where the lock belongs meanwhile,
 * and leave the rest to this one. */
static void settle(struct dio_claims *claims, struct claim *claim)
{
    while (claim->board != board_for(claims, claim))
        move_lock(claims, claim);
    claim->is_busy = false;
    pthread_cond_broadcast(&claims->settled);
    if (!dio_list_empty(&claim->holds))
        return;
    dio_table_remove(&claims->table, &claim->by_rank);
    dio_list_remove(&claim->in_all);
    free(claim);
}

static void add_unless_busy(claim_array *changed, struct claim *claim)
{
    if (!claim->is_busy)
        dio_array_add(changed, claim); /* NOLINT(bugprone-sizeof-expression) */
    claim->is_busy = true;
}

static void settle_all(struct dio_claims *claims, claim_array changed)
{
    for (size_t i = 0; i < changed.count; i++)
        settle(claims, changed.items[i]);
    free(changed.items);
}

struct dio_claims *dio_claims_create(void)
{
    struct dio_claims *claims = dio_must_allocate(sizeof *claims);
    dio_list_init(&claims->all);
    pthread_mutex_init(&claims->lock, NULL);
    dio_cond_init(&claims->settled);
    return claims;
}

void dio_claims_destroy(struct dio_claims *claims)
{
    leave_board(claims->board);
    free(claims);
}

void dio_claims_show_in(struct dio_claims *claims, int root, uint64_t serial)
{
    pthread_mutex_lock(&claims->lock);
    bool is_newer = serial > claims->board_serial;
    pthread_mutex_unlock(&claims->lock);
    struct board *spare = is_newer ? open_board(root) : NULL;
    claim_array changed = {0};
    pthread_mutex_lock(&claims->lock);
    if (serial > claims->board_serial) {
        struct board *old = claims->board;
        claims->board = spare;
        claims->board_serial = serial;
        spare = old;
        dio_list_each (claim, &claims->all, struct claim, in_all)
            add_unless_busy(&changed, claim);
    }
    settle_all(claims, changed);
    pthread_mutex_unlock(&claims->lock);
    leave_board(spare);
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

static void drop_hold(struct hold *hold)
{
    dio_list_remove(&hold->in_claim);
    dio_list_remove(&hold->in_link);
    free(hold);
}

static struct claim *find_settled(struct dio_claims *claims, uint64_t run, uint32_t rank)
{
    for (;; pthread_cond_wait(&claims->settled, &claims->lock)) {
        struct dio_table_entry *found =
            dio_table_find(&claims->table, (struct dio_stream_id){run, rank});
        struct claim *claim = found ? DIO_CONTAINER(found, struct claim, by_rank) : NULL;
        if (!claim || !claim->is_busy)
            return claim;
    }
}

/* Returns false if another daemon has shown a rival's. */
static bool make_claim(struct dio_claims *claims, struct dio_list *held, uint64_t client,
                       uint64_t run, uint32_t rank)
{
    struct claim *claim = dio_must_allocate(sizeof *claim);
    *claim = (struct claim){.client = client, .rank = rank, .is_busy = true};
    /* Runs are hashes, and the ranks of one never share a range. */
    claim->range = (run + rank) << (RANGE_BITS + 2) >> 2;
    claim->byte = claim->range + client % RANGE_BYTES;
    dio_list_init(&claim->holds);
    dio_list_init(&claim->in_all);
    dio_list_move_to_end(&claims->all, &claim->in_all);
    dio_table_insert(&claims->table, &claim->by_rank, (struct dio_stream_id){run, rank});
    add_hold(claim, held);
    bool granted = move_lock(claims, claim);
    if (!granted) {
        dio_list_each (hold, &claim->holds, struct hold, in_claim)
            drop_hold(hold);
    }
    settle(claims, claim);
    return granted;
}

int dio_claims_take(struct dio_claims *claims, struct dio_list *held, uint64_t client, uint64_t run,
                    uint32_t rank)
{
    pthread_mutex_lock(&claims->lock);
    struct claim *claim = find_settled(claims, run, rank);
    bool granted = claim ? claim->client == client : make_claim(claims, held, client, run, rank);
    if (claim && granted)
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
    claim_array changed = {0};
    pthread_mutex_lock(&claims->lock);
    dio_list_each (hold, held, struct hold, in_link) {
        if (client && hold->claim->client != *client)
            continue;
        add_unless_busy(&changed, hold->claim);
        drop_hold(hold);
    }
    settle_all(claims, changed);
    pthread_mutex_unlock(&claims->lock);
}
