#include "preload/descriptors.h"

#include "preload/settings.h"
#include "preload/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define SHELL_DESCRIPTORS 10

struct descriptor {
    struct identity identity;
    struct burst burst;
    char name[256]; /* at the open, if it is cached */
};

_Atomic uint8_t descriptor_roles[DESCRIPTORS_MAX];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct descriptor *descriptors;
static int descriptors_end;
static atomic_bool has_unseen_writes;

/* A job prints as it goes, and would wait for each checkpoint if those lines kept to the order. */
static struct identity inherited_outputs[2];

static struct descriptor *entry_of(int fd)
{
    return descriptors && (unsigned)fd < DESCRIPTORS_MAX ? &descriptors[fd] : NULL;
}

/* A shell opens the file for the program's output. */
void descriptors_start(void)
{
    void *table = mmap(NULL, DESCRIPTORS_MAX * sizeof *descriptors, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    descriptors = table == MAP_FAILED ? NULL : table;
    inherited_outputs[0] = identity_of(STDOUT_FILENO);
    inherited_outputs[1] = identity_of(STDERR_FILENO);
    for (int fd = 0; fd < SHELL_DESCRIPTORS; fd++) {
        if (S_ISREG(identity_of(fd).mode))
            descriptor_adopt(fd, NULL);
    }
}

void descriptors_forget_after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
}

static enum role role_of(struct identity identity, const char *path)
{
    enum role role = role_of_path(path);
    if (S_ISDIR(identity.mode))
        return role == ROLE_CACHED ? ROLE_PLAIN : role;
    bool is_output = is_same_file(identity, inherited_outputs[0]) ||
                     is_same_file(identity, inherited_outputs[1]);
    return !S_ISREG(identity.mode) || (is_output && role != ROLE_CACHED) ? ROLE_IGNORED : role;
}

static void remember(int fd, struct identity identity, enum role role, const char *name)
{
    struct descriptor *entry = entry_of(fd);
    if (!entry || is_borrowing_process())
        return;
    pthread_mutex_lock(&lock);
    trace_end_burst(&entry->burst, entry->name);
    *entry = (struct descriptor){identity};
    snprintf(entry->name, sizeof entry->name, "%s", name);
    descriptor_roles[fd] = (uint8_t)role;
    descriptors_end = fd < descriptors_end ? descriptors_end : fd + 1;
    pthread_mutex_unlock(&lock);
}

/* A path that is too long to be had could be anything's. */
struct target descriptor_adopt(int fd, const char *path)
{
    char found[PATH_MAX];
    struct target target = {ROLE_PLAIN, fd, .identity = identity_of(fd)};
    if (!path && path_of_descriptor(fd, found))
        path = found;
    if (path)
        target.role = role_of(target.identity, path);
    bool matches = target.role == ROLE_CACHED;
    remember(fd, target.identity, target.role, matches ? name_in_scope(path) : "");
    if (matches && is_for_writing(fd)) {
        scope_note_matches(path);
        if (has_unseen_writes)
            descriptor_note_direct(&target, 0, cache_refusal());
    }
    return target;
}

void descriptor_copy(int fd, int copy)
{
    struct descriptor original;
    pthread_mutex_lock(&lock);
    original = *entry_of(fd);
    pthread_mutex_unlock(&lock);
    remember(copy, original.identity, ROLE_CACHED, original.name);
}

void descriptor_forget(int fd)
{
    remember(fd, (struct identity){0}, ROLE_UNKNOWN, "");
}

static enum role remembered_role(int fd, struct identity identity)
{
    const struct descriptor *entry = entry_of(fd);
    if (!entry)
        return ROLE_UNKNOWN;
    pthread_mutex_lock(&lock);
    enum role role = is_same_file(entry->identity, identity) ? descriptor_roles[fd] : ROLE_UNKNOWN;
    pthread_mutex_unlock(&lock);
    return role;
}

/* MPI's sockets and pipes come this way while changes are pending, and leave after one call. */
bool descriptor_enter(const char *call, int fd, enum role least, struct target *target)
{
    int error_number = errno;
    struct identity identity = identity_of(fd);
    errno = error_number;
    if (!S_ISREG(identity.mode) && !S_ISDIR(identity.mode) && !is_cached(fd))
        return false;
    enter(call);
    *target = (struct target){remembered_role(fd, identity), fd, .identity = identity};
    if (target->role == ROLE_UNKNOWN)
        *target = descriptor_adopt(fd, NULL);
    bool matters = least == ROLE_PLAIN ? may_be_cached(target) : target->role >= least;
    if (matters && (S_ISREG(identity.mode) || S_ISDIR(identity.mode)))
        return true;
    leave();
    return false;
}

void descriptor_note_write(const struct target *target, uint64_t size_bytes, uint64_t wait_ns)
{
    struct descriptor *entry = entry_of(target->fd);
    if (!entry)
        return;
    pthread_mutex_lock(&lock);
    trace_write(&entry->burst, entry->name, size_bytes, wait_ns);
    pthread_mutex_unlock(&lock);
}

int descriptor_note_direct(const struct target *target, uint64_t size_bytes, const char *reason)
{
    const struct descriptor *entry = entry_of(target->fd);
    pthread_mutex_lock(&lock);
    trace_direct(entry ? entry->name : "", size_bytes, reason);
    pthread_mutex_unlock(&lock);
    return settings.is_strict ? -ENOTSUP : 0;
}

void descriptors_end_bursts(void)
{
    pthread_mutex_lock(&lock);
    for (int fd = 0; fd < descriptors_end; fd++) {
        if (descriptor_roles[fd] == ROLE_CACHED)
            trace_end_burst(&descriptors[fd].burst, descriptors[fd].name);
    }
    pthread_mutex_unlock(&lock);
}

void descriptors_note_unseen_writes(void)
{
    has_unseen_writes = true;
    for (int fd = 0; fd < DESCRIPTORS_MAX; fd++) {
        if (is_cached(fd) && is_for_writing(fd))
            descriptor_note_direct(&(struct target){.fd = fd}, 0, cache_refusal());
    }
}
