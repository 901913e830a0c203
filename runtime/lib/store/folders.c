#include "store/folders.h"

#include "core/limits.h"
#include "store/durable_names.h"

#include <stdio.h>

enum {
    FOLDERS_KEPT = 256,
    DESCRIPTOR_SHARE = 32, /* each may have manifests open too */
};

struct folder_path {
    char text[DIO_NAME_MAX_BYTES + 64];
};

static struct folder_path holder_of(const char *name, size_t length)
{
    while (length > 0 && name[length - 1] != '/')
        length--;
    struct folder_path path;
    snprintf(path.text, sizeof path.text, "%.*s", (int)length, name);
    return path;
}

static struct dio_folder *folder_of(struct dio_cached *item)
{
    return item ? DIO_CONTAINER(item, struct dio_folder, cached) : NULL;
}

void dio_folders_init(struct dio_folders *all, int root, const char *destination,
                      enum dio_fs_kind kind)
{
    *all = (struct dio_folders){root, destination, kind};
    dio_cache_init(&all->cache,
                   (uint32_t)dio_min(FOLDERS_KEPT, dio_descriptor_limit() / DESCRIPTOR_SHARE),
                   UINT64_MAX);
}

static void destroy(struct dio_cached *item)
{
    struct dio_folder *folder = folder_of(item);
    dio_appender_close(&folder->manifests);
    dio_fs_close(&folder->fd);
    free(folder);
}

/* To the log's group, another group's rights mean nothing. */
static mode_t seen_from_log(const struct dio_folders *all, mode_t rights, gid_t group)
{
    return group == all->log_group || rights & S_IROTH ? rights : 0;
}

/* The root's own mode guards .dartio too, so it hides nothing that the log could show. */
static void note_mode(struct dio_folder *folder, const struct dio_file_status *status)
{
    mode_t listers = seen_from_log(folder->all, status->mode & status->mode << 2, status->group);
    folder->listers = folder->inherited_listers & (folder->path[0] ? listers : ACCESSPERMS);
}

bool dio_folder_hides(const struct dio_folder *folder, const struct dio_file_status *file)
{
    mode_t readers = folder->listers & seen_from_log(folder->all, file->mode, file->group);
    return folder->all->log_mode & (S_IRGRP | S_IROTH) & ~readers;
}

/* Takes `fd`, which may be the error from opening it. */
static int adopt(const struct dio_folders *all, const char *path, int fd, mode_t listers,
                 struct dio_folder **made)
{
    struct dio_file_status status;
    int error = fd < 0 ? fd : dio_fs_status(fd, "", DIO_FS_FRESH, &status);
    if (error) {
        dio_fs_close(&fd);
        return dio_fs_is_gone(error) ? -ENOENT : error;
    }
    size_t path_bytes = strlen(path) + 1;
    struct dio_folder *folder = *made = dio_must_allocate(sizeof *folder + path_bytes);
    *folder = (struct dio_folder){{1, 0, destroy}, all, fd, status.device, status.inode, !path[0]};
    memcpy(folder->path, path, path_bytes);
    folder->inherited_listers = listers;
    note_mode(folder, &status);
    dio_group_commit_init(&folder->syncs);
    dio_appender_init(
        &folder->manifests,
        (struct dio_appender_place){DIO_MANIFEST, all->destination, folder->path, fd, all->kind});
    return 0;
}

/* An inode that is held open here cannot have been reused, and another node's comes up stale. */
static int check_place(struct dio_folder *folder)
{
    struct dio_file_status status;
    int error = dio_path_status_from(folder->all->destination, folder->path, 0, &status);
    if (!error && (status.inode != folder->inode || status.device != folder->device))
        return -ESTALE;
    if (!error)
        note_mode(folder, &status);
    if (!error && folder->all->kind == DIO_FS_NFS)
        error = dio_fs_status(folder->fd, "", DIO_FS_FRESH, &status);
    return dio_fs_is_gone(error) || error == -ENOTDIR ? -ESTALE : error;
}

struct search {
    struct dio_folders *all;
    const char *path;
    enum dio_folder_use use;
};

static int open_root(const struct search *search, struct dio_folder **folder)
{
    int error = adopt(search->all, "", dio_path_open_directory(search->all->root, ".", false),
                      S_IRGRP | S_IROTH, folder);
    error = error ? error : check_place(*folder);
    if (error)
        dio_folder_release(folder);
    return error == -ENOENT ? -ESTALE : error;
}

/* Whoever made the directory may have died before its name was durable. */
static int open_child(const struct search *search, struct dio_folder **folder)
{
    size_t length = strlen(search->path) - 1;
    struct dio_folder *parent;
    int error =
        dio_folder_find(search->all, holder_of(search->path, length).text, search->use, &parent);
    if (!parent)
        return error;
    char entry[DIO_NAME_PART_MAX_BYTES + 1];
    size_t start = strlen(parent->path);
    snprintf(entry, sizeof entry, "%.*s", (int)(length - start), search->path + start);
    bool writes = search->use == DIO_FOLDER_WRITE;
    error = adopt(search->all, search->path, dio_path_open_directory(parent->fd, entry, writes),
                  parent->listers, folder);
    if (!error && writes) {
        error = dio_folder_sync(parent);
        (*folder)->is_durable = true;
    }
    if (error)
        dio_folder_release(folder);
    dio_folder_release(&parent);
    return error;
}

static int renew(void *context, struct dio_cached **item)
{
    const struct search *search = context;
    struct dio_folder *folder = folder_of(*item);
    if (folder && (folder->is_durable || search->use == DIO_FOLDER_READ)) {
        int error = check_place(folder);
        if (error != -ESTALE)
            return error;
    }
    folder = NULL;
    int error = search->path[0] ? open_child(search, &folder) : open_root(search, &folder);
    if (!error)
        *item = &folder->cached;
    return error;
}

/* A reader's renewal may come between a writer's and its taking of the result. */
int dio_folder_find(struct dio_folders *all, const char *name, enum dio_folder_use use,
                    struct dio_folder **folder)
{
    struct folder_path path = holder_of(name, strlen(name));
    int error;
    *folder = NULL;
    do {
        dio_folder_release(folder);
        struct dio_cached *item;
        error = dio_cache_get(&all->cache, path.text, use, renew,
                              &(struct search){all, path.text, use}, &item);
        *folder = folder_of(item);
    } while (!error && use == DIO_FOLDER_WRITE && !(*folder)->is_durable);
    dio_cache_trim(&all->cache);
    return error;
}

struct dio_folder *dio_folder_recall(struct dio_folders *all, const char *name)
{
    return folder_of(dio_cache_peek(&all->cache, holder_of(name, strlen(name)).text));
}

static int sync_names(void *context, struct dio_cargo cargo)
{
    (void)cargo;
    const struct dio_folder *folder = context;
    return dio_sync_names(folder->fd, folder->all->kind);
}

int dio_folder_sync(struct dio_folder *folder)
{
    return dio_group_commit(&folder->syncs, sync_names, folder, (struct dio_cargo){0});
}

void dio_folder_release(struct dio_folder **folder)
{
    if (*folder)
        dio_cached_release(&(*folder)->cached);
    *folder = NULL;
}
