#include "store/path.h"

#include "base/checksum.h"
#include "core/name.h"
#include "store/durable_names.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REGISTER DIO_RESERVED_PREFIX "/targets/"

void dio_path_make_directories(const char *path)
{
    char prefix[PATH_MAX];
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        snprintf(prefix, sizeof prefix, "%.*s", (int)(slash - path), path);
        dio_fs_make_directory(AT_FDCWD, prefix, 0777);
    }
    dio_fs_make_directory(AT_FDCWD, path, 0777);
}

int dio_path_open_directory(int parent, const char *entry, bool create)
{
    const int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW;
    int opened = dio_fs_open(parent, entry, flags, 0);
    if (dio_fs_is_gone(opened) && create) {
        int error = dio_fs_make_directory(parent, entry, 0777);
        if (error == -EEXIST) /* another node was quicker, which this one may not believe yet */
            dio_fs_status(parent, "", DIO_FS_FRESH, &(struct dio_file_status){0});
        opened = error && error != -EEXIST ? error : dio_fs_open(parent, entry, flags, 0);
    }
    if (opened >= 0 || dio_fs_is_gone(opened))
        return opened >= 0 ? opened : -ENOENT;
    struct dio_file_status status;
    return dio_fs_status(parent, entry, 0, &status) == 0 && S_ISLNK(status.mode) ? -ELOOP : opened;
}

/* `length` is 0 for the root, and otherwise ends just after a slash. */
static int open_prefix(int root, const char *name, size_t length, bool create)
{
    if (length == 0)
        return dio_path_open_directory(root, ".", false);
    int directory = root;
    for (size_t start = 0; start < length && directory >= 0;) {
        size_t part_length = strcspn(name + start, "/");
        char part[DIO_NAME_PART_MAX_BYTES + 1];
        snprintf(part, sizeof part, "%.*s", (int)part_length, name + start);
        int child = dio_path_open_directory(directory, part, create);
        if (directory != root)
            dio_fs_close(&directory);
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

bool dio_path_exists(int directory, const char *path)
{
    return dio_fs_status(directory, path, DIO_FS_FRESH, &(struct dio_file_status){0}) == 0;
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
    int error = dio_fs_make_directory(root, REGISTER, 0777);
    if (!error || error == -EEXIST)
        error = dio_fs_make_symlink(directory, root, registration_of(directory).path);
    return error && error != -EEXIST ? error : dio_path_sync_ancestors(root, REGISTER);
}

int dio_path_check_target(int root, const char *directory)
{
    char registered[PATH_MAX];
    int error = dio_fs_read_symlink(root, registration_of(directory).path, registered);
    return error || strcmp(registered, directory) == 0 ? error : -EINVAL;
}

bool dio_path_has_targets(int root)
{
    return dio_path_exists(root, REGISTER);
}

static int check_link(int root, struct dio_link_text *link)
{
    const char *file = dio_path_last_part(link->path);
    if (link->path[0] != '/' || strspn(file, "0123456789abcdef") != DIO_TARGET_ENTRY_BYTES)
        return -ELOOP;
    snprintf(link->directory, PATH_MAX, "%.*s", (int)(file - 1 - link->path), link->path);
    int error = dio_path_check_target(root, link->directory);
    return error == -ENOENT || error == -EINVAL ? -ELOOP : error;
}

int dio_path_read_link(int root, int parent, const char *entry, struct dio_link_text *link)
{
    int error = dio_fs_read_symlink(parent, entry, link->path);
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
    flags |= O_NOFOLLOW;
    for (uint64_t dead_end = 0;;) {
        int fd = dio_fs_open(parent, entry, flags, 0);
        if (fd != -ELOOP)
            return dio_fs_is_gone(fd) ? -ENOENT : fd;
        struct dio_link_text link;
        int error = dio_path_read_link(root, parent, entry, &link);
        if (error == -EINVAL) /* an ordinary file has just taken its place */
            continue;
        if (error)
            return error;
        fd = dio_fs_open(AT_FDCWD, link.path, flags, 0);
        if (!dio_fs_is_gone(fd))
            return fd;
        uint64_t followed = dio_checksum(link.path, strlen(link.path));
        if (followed == dead_end)
            return dio_path_exists(AT_FDCWD, link.directory) ? -ENOENT : DIO_ERROR_NO_TARGET;
        dead_end = followed;
    }
}

int dio_path_status_in(int root, int parent, const char *entry, struct dio_file_status *status)
{
    int error = dio_fs_status(parent, entry, DIO_FS_FRESH, status);
    if (error || !S_ISLNK(status->mode))
        return dio_fs_is_gone(error) ? -ENOENT : error;
    int fd = dio_path_open_file(root, parent, entry, O_RDONLY | O_NONBLOCK | O_NOCTTY);
    if (fd < 0)
        return fd == -ELOOP ? 0 : fd;
    error = dio_fs_status(fd, "", 0, status);
    dio_fs_close(&fd);
    return error;
}

int dio_path_status(int root, const char *name, struct dio_file_status *status)
{
    int parent = dio_path_open_parent(root, name, false);
    if (parent < 0)
        return parent;
    int error = dio_path_status_in(root, parent, dio_path_last_part(name), status);
    dio_fs_close(&parent);
    return error;
}

int dio_path_status_from(const char *destination, const char *name, int flags,
                         struct dio_file_status *status)
{
    size_t length = strlen(name);
    if (length == 0)
        return dio_fs_status(AT_FDCWD, destination, DIO_FS_FOLLOW | DIO_FS_FRESH, status);
    char path[PATH_MAX];
    length -= name[length - 1] == '/';
    if (snprintf(path, sizeof path, "%s/%.*s", destination, (int)length, name) >= PATH_MAX)
        return -ENAMETOOLONG;
    return dio_fs_status(AT_FDCWD, path, flags | DIO_FS_FRESH, status);
}

void dio_path_refresh(int directory, const char *path, enum dio_fs_kind kind)
{
    if (kind == DIO_FS_NFS)
        dio_path_exists(directory, path);
}

void dio_path_forbid_listing(int directory)
{
    const mode_t listers = S_IRGRP | S_IROTH;
    struct dio_file_status status;
    if (dio_fs_status(directory, "", 0, &status) == 0 && status.mode & listers)
        dio_fs_set_mode(directory, status.mode & ALLPERMS & ~listers);
}

int dio_path_sync_ancestors(int root, const char *name)
{
    int error = 0;
    for (size_t length = (size_t)(dio_path_last_part(name) - name) + 1; length-- > 0 && !error;) {
        if (length > 0 && name[length - 1] != '/')
            continue;
        int directory = open_prefix(root, name, length, false);
        error = directory < 0 ? directory : dio_sync_names_anywhere(directory);
        dio_fs_close(&directory);
    }
    return error;
}

struct selection {
    const char *suffix;
    int (*visit)(void *context, const char *entry);
    void *context;
};

static int visit_if_selected(void *context, const char *entry)
{
    const struct selection *selection = context;
    size_t length = strlen(entry), suffix_length = strlen(selection->suffix);
    bool is_selected = length > suffix_length && entry[0] != '.' &&
                       strcmp(entry + length - suffix_length, selection->suffix) == 0;
    return is_selected ? selection->visit(selection->context, entry) : 0;
}

int dio_path_each_entry(int directory, const char *suffix,
                        int (*visit)(void *context, const char *entry), void *context)
{
    return dio_fs_list(directory, "", visit_if_selected,
                       &(struct selection){suffix, visit, context});
}

int dio_load_from(int fd, uint64_t offset, uint64_t most_bytes, struct dio_loaded *contents)
{
    *contents = (struct dio_loaded){0};
    int error = dio_fs_status(fd, "", DIO_FS_FRESH, &contents->status);
    uint64_t size_bytes = contents->status.size_bytes;
    if (error || size_bytes <= offset)
        return error;
    contents->size = dio_min(size_bytes - offset, most_bytes);
    contents->bytes = malloc(contents->size);
    return contents->bytes ? dio_fs_read(fd, contents->bytes, &contents->size, offset) : -ENOMEM;
}

int dio_load(int directory, const char *entry, uint64_t offset, uint64_t most_bytes,
             struct dio_loaded *contents)
{
    *contents = (struct dio_loaded){0};
    int fd =
        dio_fs_open(directory, entry, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0); /* a FIFO is empty */
    if (fd >= 0)
        dio_fs_advise(fd, DIO_FS_MAY_WAIT, 0, 0);

    int error = fd < 0 ? fd : dio_load_from(fd, offset, most_bytes, contents);
    dio_fs_close(&fd);
    return dio_fs_is_gone(error) ? -ENOENT : error;
}
