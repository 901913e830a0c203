#include "store/path.h"

#include "base/checksum.h"
#include "core/limits.h"
#include "core/name.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define REGISTER DIO_RESERVED_PREFIX "/targets/"

void dio_path_make_directories(const char *path)
{
    char prefix[PATH_MAX];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(prefix, sizeof prefix, "%.*s", (int)(slash - path), path);
        mkdir(prefix, 0777);
    }
    mkdir(path, 0777);
}

static int open_child(int directory, const char *child, bool create)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
    int opened = openat(directory, child, flags);
    if (opened < 0 && errno == ENOENT && create) {
        if (mkdirat(directory, child, 0777) != 0 && errno != EEXIST)
            return -errno;
        opened = openat(directory, child, flags);
    }
    if (opened >= 0)
        return opened;
    int error = -errno;
    struct stat status;
    bool is_link =
        fstatat(directory, child, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode);
    return is_link ? -ELOOP : error;
}

int dio_path_open_directory(int parent, const char *entry)
{
    return open_child(parent, entry, false);
}

/* `length` is 0 for the root, and otherwise ends just after a slash. */
static int open_prefix(int root, const char *name, size_t length, bool create)
{
    int directory = open_child(root, ".", false);
    for (size_t start = 0; start < length && directory >= 0;) {
        size_t part_length = strcspn(name + start, "/");
        char part[DIO_NAME_PART_MAX_BYTES + 1];
        snprintf(part, sizeof part, "%.*s", (int)part_length, name + start);
        int child = open_child(directory, part, create);
        close(directory);
        directory = child;
        start += part_length + 1;
    }
    return directory;
}

const char *dio_path_last_part(const char *name)
{
    const char *slash = strrchr(name, '/');
    return slash ? slash + 1 : name;
}

int dio_path_open_parent(int root, const char *name, bool create)
{
    return open_prefix(root, name, (size_t)(dio_path_last_part(name) - name), create);
}

struct registration {
    char path[sizeof REGISTER + 16];
};

static struct registration registration_of(const char *directory)
{
    struct registration entry;
    snprintf(entry.path, sizeof entry.path, REGISTER "%016" PRIx64,
             dio_checksum(directory, strlen(directory)));
    return entry;
}

int dio_path_register_target(int root, const char *directory)
{
    if ((mkdirat(root, REGISTER, 0777) != 0 && errno != EEXIST) ||
        (symlinkat(directory, root, registration_of(directory).path) != 0 && errno != EEXIST))
        return -errno;
    return dio_path_sync_parent(root, REGISTER, true, &(struct dio_synced_directories){0});
}

bool dio_path_has_targets(int root)
{
    return faccessat(root, REGISTER, F_OK, 0) == 0;
}

static int read_link(int parent, const char *entry, char text[PATH_MAX])
{
    ssize_t length = readlinkat(parent, entry, text, PATH_MAX - 1);
    text[length < 0 ? 0 : length] = '\0';
    return length < 0 ? -errno : 0;
}

static int check_link(int root, struct dio_link_text *link)
{
    const char *file = dio_path_last_part(link->path);
    if (link->path[0] != '/' || strspn(file, "0123456789abcdef") != DIO_TARGET_ENTRY_BYTES)
        return -ELOOP;
    snprintf(link->directory, PATH_MAX, "%.*s", (int)(file - 1 - link->path), link->path);
    char registered[PATH_MAX];
    int error = read_link(root, registration_of(link->directory).path, registered);
    if (error && error != -ENOENT)
        return error;
    return !error && strcmp(registered, link->directory) == 0 ? 0 : -ELOOP;
}

int dio_path_read_link(int root, int parent, const char *entry, struct dio_link_text *link)
{
    int error = read_link(parent, entry, link->path);
    return error ? error : check_link(root, link);
}

bool dio_path_leads_to_target(int root, const char *contents)
{
    struct dio_link_text link;
    snprintf(link.path, sizeof link.path, "%s", contents);
    return check_link(root, &link) != -ELOOP;
}

/* A commit may replace the link and free its file while we are between the two. So a file is gone
 * only if the same link leads nowhere twice. */
int dio_path_open_file(int root, int parent, const char *entry, int flags)
{
    flags |= O_NOFOLLOW | O_CLOEXEC;
    for (uint64_t dead_end = 0;;) {
        int fd = openat(parent, entry, flags);
        if (fd >= 0 || errno != ELOOP)
            return fd >= 0 ? fd : -errno;
        struct dio_link_text link;
        int error = dio_path_read_link(root, parent, entry, &link);
        if (error == -EINVAL) /* an ordinary file has just taken its place */
            continue;
        if (error)
            return error;
        fd = open(link.path, flags);
        if (fd >= 0 || errno != ENOENT)
            return fd >= 0 ? fd : -errno;
        uint64_t followed = dio_checksum(link.path, strlen(link.path));
        if (followed == dead_end)
            return access(link.directory, F_OK) == 0 ? -ENOENT : DIO_ERROR_NO_TARGET;
        dead_end = followed;
    }
}

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * DIO_SECOND_NS + time.tv_nsec;
}

int dio_file_status(int fd, const char *entry, struct dio_file_status *status)
{
    struct statx found;
    if (statx(fd, entry, AT_EMPTY_PATH | AT_SYMLINK_NOFOLLOW, STATX_BASIC_STATS | STATX_BTIME,
              &found) != 0)
        return -errno;
    bool has_birth = (found.stx_mask & STATX_BTIME) && found.stx_btime.tv_sec != 0;
    *status = (struct dio_file_status){
        .mode = found.stx_mode,
        .group = found.stx_gid,
        .inode = found.stx_ino,
        .size_bytes = found.stx_size,
        .modified_ns = nanoseconds(found.stx_mtime),
        .changed_ns = nanoseconds(found.stx_ctime),
        .birth_ns = nanoseconds(has_birth ? found.stx_btime : found.stx_mtime),
    };
    return 0;
}

int dio_path_status_in(int root, int parent, const char *entry, struct dio_file_status *status)
{
    int error = dio_file_status(parent, entry, status);
    if (error || !S_ISLNK(status->mode))
        return error;
    int fd = dio_path_open_file(root, parent, entry, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return fd == -ELOOP ? 0 : fd;
    error = dio_file_status(fd, "", status);
    close(fd);
    return error;
}

int dio_path_status(int root, const char *name, struct dio_file_status *status)
{
    int parent = dio_path_open_parent(root, name, false);
    if (parent < 0)
        return parent;
    int error = dio_path_status_in(root, parent, dio_path_last_part(name), status);
    close(parent);
    return error;
}

/* EINVAL: this file system has nothing to sync for a directory. */
int dio_path_sync(int directory)
{
    return fsync(directory) == 0 || errno == EINVAL ? 0 : -errno;
}

static int sync_prefix(int root, const char *name, size_t length,
                       struct dio_synced_directories *synced)
{
    const size_t capacity = DIO_COUNT(synced->entries);
    for (size_t i = 0; i < dio_min(synced->count, capacity); i++) {
        if (synced->entries[i].length == length && !memcmp(synced->entries[i].name, name, length))
            return synced->entries[i].error;
    }
    int error = open_prefix(root, name, length, false);
    if (error >= 0) {
        int directory = error;
        error = dio_path_sync(directory);
        close(directory);
    }
    size_t index = synced->count++ % capacity;
    synced->entries[index].name = name;
    synced->entries[index].length = length;
    synced->entries[index].error = error;
    return error;
}

int dio_path_sync_parent(int root, const char *name, bool ancestors,
                         struct dio_synced_directories *synced)
{
    size_t length = (size_t)(dio_path_last_part(name) - name);
    int error = sync_prefix(root, name, length, synced);
    while (!error && ancestors && length-- > 0) {
        if (length == 0 || name[length - 1] == '/')
            error = sync_prefix(root, name, length, synced);
    }
    return error;
}

int dio_path_each_entry(int directory, const char *suffix,
                        int (*visit)(void *context, const char *entry), void *context)
{
    int own = open_child(directory, ".", false); /* with a position of its own */
    if (own < 0)
        return own;
    DIR *listing = fdopendir(own);
    if (!listing) {
        close(own);
        return -ENOMEM;
    }
    int error = 0;
    while (!error) {
        errno = 0;
        const struct dirent *entry = readdir(listing);
        if (!entry) {
            error = -errno;
            break;
        }
        size_t length = strlen(entry->d_name);
        if (length > strlen(suffix) && entry->d_name[0] != '.' &&
            strcmp(entry->d_name + length - strlen(suffix), suffix) == 0)
            error = visit(context, entry->d_name);
    }
    closedir(listing);
    return error;
}
