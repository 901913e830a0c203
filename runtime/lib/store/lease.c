#include "store/lease.h"

#include "base/background.h"
#include "base/clock.h"
#include "base/daemon.h"
#include "base/system.h"
#include "core/jitter.h"
#include "core/list.h"
#include "core/table.h"
#include "store/fs.h"
#include "store/path.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    WATCHES_MAX = 1 << 16, /* forgetting one only delays a verdict */
    MOUNT_TEXT_BYTES = 2 * 17,
};

struct watched {
    struct dio_table_entry by_id;
    struct dio_list in_order;
    struct dio_watch watch;
    bool is_elsewhere; /* its lock says nothing here */
};

struct dio_lease {
    int root;
    uint64_t id;
    char mount[MOUNT_TEXT_BYTES + 1]; /* kernel and device; empty if the kernel cannot be told */
    struct dio_background renewer;
    int fd; /* the renewer's. It holds the lock */

    pthread_mutex_t lock;
    struct dio_renewals renewals;
    struct dio_table watches;
    struct dio_list watch_order; /* the longest unused comes first */
};

struct lease_path {
    char text[sizeof DIO_LEASES "/" + DIO_LEASE_ID_DIGITS];
};

static struct lease_path path_of(uint64_t id)
{
    struct lease_path path;
    snprintf(path.text, sizeof path.text, DIO_LEASES "/%016" PRIx64, id);
    return path;
}

uint64_t dio_lease_id(const struct dio_lease *lease)
{
    return lease->id;
}

int dio_lease_status(const struct dio_lease *lease, struct dio_file_status *status)
{
    return dio_fs_status(lease->root, path_of(lease->id).text, 0, status);
}

uint64_t dio_lease_id_in(const char *text)
{
    return strspn(text, "0123456789abcdef") == DIO_LEASE_ID_DIGITS ? strtoull(text, NULL, 16) : 0;
}

/* The owner's side. */

static int create_file(struct dio_lease *lease)
{
    dio_fs_close(&lease->fd);
    lease->fd =
        dio_fs_open(lease->root, path_of(lease->id).text, O_RDWR | O_CREAT | O_NOFOLLOW, 0666);
    return lease->fd < 0 ? lease->fd : 0;
}

/* Lustre gives all its mounts one device number, though each may have locks of its own. */
static void identify_mount(struct dio_lease *lease)
{
    struct dio_file_status status;
    struct dio_fs_traits traits;
    uint64_t kernel = dio_fs_kernel_identity();
    if (kernel && dio_fs_describe(lease->fd, &traits) == 0 && traits.kind != DIO_FS_LUSTRE &&
        dio_fs_status(lease->fd, "", 0, &status) == 0)
        snprintf(lease->mount, sizeof lease->mount, "%016" PRIx64 " %016" PRIx64 "\n", kernel,
                 status.device);
}

/* The text vouches for the lock, so it comes second. A lease works without either. */
static void show_mount(const struct dio_lease *lease)
{
    if (lease->mount[0] && dio_fs_lock(lease->fd, DIO_FS_EXCLUSIVE, 0, 1) == 0)
        dio_fs_write(lease->fd, lease->mount, MOUNT_TEXT_BYTES, 0);
}

/* It leaves .dartio/ unmade, since somebody may be removing the whole destination. */
static int make_again(struct dio_lease *lease)
{
    dio_fs_make_directory(lease->root, DIO_LEASES, 0777);
    int error = create_file(lease);
    if (!error)
        show_mount(lease);
    return error;
}

/* By name, because a descriptor would go on renewing a file that has been removed. */
static struct dio_next_round renew(void *context, bool is_last)
{
    struct dio_lease *lease = context;
    uint64_t began_ns = dio_now_ns(), due_ns = lease->renewals.renewed_ns + DIO_LEASE_RENEWAL_NS;
    if (is_last || began_ns < due_ns)
        return (struct dio_next_round){due_ns, due_ns};
    int error = dio_fs_set_times(lease->root, path_of(lease->id).text, NULL);
    bool was_removed = dio_fs_is_gone(error);
    if (was_removed)
        error = make_again(lease);
    pthread_mutex_lock(&lease->lock);
    if (!error)
        dio_renewals_note(&lease->renewals, (struct dio_call_time){began_ns, dio_now_ns()},
                          was_removed);
    pthread_mutex_unlock(&lease->lock);
    due_ns = began_ns + DIO_LEASE_RENEWAL_NS;
    return (struct dio_next_round){due_ns, due_ns};
}

int dio_lease_begin(int root, struct dio_lease **result)
{
    struct dio_lease *lease = dio_must_allocate(sizeof *lease);
    *lease = (struct dio_lease){root, dio_max(1, dio_random_u64()), .fd = -1,
                                .renewals = {dio_now_ns(), .term = 1}};
    int leases = dio_path_open_parent(root, DIO_LEASES "/", true);
    int error = leases < 0 ? leases : create_file(lease);
    dio_fs_close(&leases);
    *result = error ? NULL : lease;
    if (error) {
        free(lease);
        return error;
    }
    identify_mount(lease);
    show_mount(lease);
    pthread_mutex_init(&lease->lock, NULL);
    dio_list_init(&lease->watch_order);
    dio_background_start(&lease->renewer, "lease", renew, lease);
    return 0;
}

uint64_t dio_lease_term(struct dio_lease *lease)
{
    pthread_mutex_lock(&lease->lock);
    uint64_t term = dio_renewals_term(&lease->renewals, dio_now_ns());
    pthread_mutex_unlock(&lease->lock);
    return term;
}

/* The watcher's side. */

static struct watched *find_watched(struct dio_lease *lease, uint64_t id)
{
    struct dio_table_entry *found = dio_table_find(&lease->watches, (struct dio_stream_id){id});
    return found ? DIO_CONTAINER(found, struct watched, by_id) : NULL;
}

static void forget(struct dio_lease *lease, struct watched *watched)
{
    if (!watched)
        return;
    dio_table_remove(&lease->watches, &watched->by_id);
    dio_list_remove(&watched->in_order);
    free(watched);
}

static struct watched *watch(struct dio_lease *lease, uint64_t id)
{
    struct watched *watched = find_watched(lease, id);
    if (!watched) {
        if (lease->watches.count == WATCHES_MAX)
            forget(lease, dio_list_first(&lease->watch_order, struct watched, in_order));
        watched = dio_must_allocate(sizeof *watched);
        dio_list_init(&watched->in_order);
        dio_table_insert(&lease->watches, &watched->by_id, (struct dio_stream_id){id});
    }
    dio_list_move_to_end(&lease->watch_order, &watched->in_order);
    return watched;
}

static bool is_known_elsewhere(struct dio_lease *lease, uint64_t id)
{
    pthread_mutex_lock(&lease->lock);
    const struct watched *watched = find_watched(lease, id);
    bool is_elsewhere = watched && watched->is_elsewhere;
    pthread_mutex_unlock(&lease->lock);
    return is_elsewhere;
}

/* A lock may reach no further than one node's mount, so only there does its absence prove death. */
static enum dio_liveness judge_by_lock(const struct dio_lease *lease, uint64_t id,
                                       bool *is_elsewhere)
{
    char mount[MOUNT_TEXT_BYTES];
    size_t size = sizeof mount;
    int fd = dio_fs_open(lease->root, path_of(id).text, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0);
    bool has_text = fd >= 0 && dio_fs_read(fd, mount, &size, 0) == 0 && size == sizeof mount;
    *is_elsewhere = has_text && memcmp(mount, lease->mount, sizeof mount) != 0;
    int answer = has_text && !*is_elsewhere ? dio_fs_test_lock(fd, 0, 1) : -ENOLCK;
    dio_fs_close(&fd);
    return answer == 0 ? DIO_DEAD : answer == -EAGAIN ? DIO_ALIVE : DIO_UNSURE;
}

/* This node may remember the absence of a lease that has been made again, so it asks the server
 * about the directory before it believes one. */
static int look(const struct dio_lease *lease, uint64_t id, struct dio_file_status *status)
{
    int error = dio_fs_status(lease->root, path_of(id).text, DIO_FS_FRESH, status);
    if (!dio_fs_is_gone(error))
        return error;
    if (dio_fs_status(lease->root, DIO_LEASES, DIO_FS_FRESH, status) != 0)
        return -EAGAIN;
    return dio_fs_status(lease->root, path_of(id).text, DIO_FS_FRESH, status);
}

static enum dio_liveness judge_by_stamp(struct dio_lease *lease, uint64_t id, uint64_t since_ns,
                                        bool is_elsewhere)
{
    struct dio_file_status status;
    struct dio_call_time time = {dio_now_ns()};
    int error = look(lease, id, &status);
    time.ended_ns = dio_now_ns();

    enum dio_liveness liveness = DIO_UNSURE;
    pthread_mutex_lock(&lease->lock);
    if (dio_fs_is_gone(error)) {
        forget(lease, find_watched(lease, id));
        liveness = DIO_DEAD;
    } else if (!error) {
        struct watched *watched = watch(lease, id);
        watched->is_elsewhere = is_elsewhere;
        dio_watch_note(&watched->watch, time,
                       dio_mix(dio_mix(status.inode, status.modified_ns), status.changed_ns));
        liveness = dio_watch_judge(&watched->watch, since_ns);
    }
    pthread_mutex_unlock(&lease->lock);
    return liveness;
}

enum dio_liveness dio_lease_judge(struct dio_lease *lease, uint64_t id, uint64_t since_ns)
{
    if (id == lease->id)
        return DIO_ALIVE;
    bool is_elsewhere = !lease->mount[0] || is_known_elsewhere(lease, id);
    enum dio_liveness liveness =
        is_elsewhere ? DIO_UNSURE : judge_by_lock(lease, id, &is_elsewhere);
    return liveness != DIO_UNSURE ? liveness : judge_by_stamp(lease, id, since_ns, is_elsewhere);
}

void dio_lease_remove(struct dio_lease *lease, uint64_t id)
{
    dio_fs_unlink(lease->root, path_of(id).text);
}

/* It closes first, since NFS keeps an open file that is removed under another name. */
void dio_lease_end(struct dio_lease *lease)
{
    if (!lease)
        return;
    dio_background_finish(&lease->renewer);
    dio_fs_close(&lease->fd);
    dio_lease_remove(lease, lease->id);
    dio_list_each (watched, &lease->watch_order, struct watched, in_order)
        forget(lease, watched);
    pthread_mutex_destroy(&lease->lock);
    free(lease);
}
