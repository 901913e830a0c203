#include "store/leased_file.h"

#include "base/system.h"
#include "store/path.h"

#include <inttypes.h>
#include <stdio.h>

void dio_leased_file_init(struct dio_leased_file *file, const struct dio_leased_kind *kind,
                          int root, struct dio_lease *lease)
{
    *file = (struct dio_leased_file){kind, root, .term = dio_lease_term(lease), .fd = -1};
    snprintf(file->path, sizeof file->path, "%s%016" PRIx64 "-%016" PRIx64 "%s", kind->directory,
             dio_lease_id(lease), dio_random_u64(), kind->ending);
    dio_group_commit_init(&file->writes);
}

/* Two threads come here if the first has stalled. */
static int create(struct dio_leased_file *file)
{
    int parent = dio_path_open_parent(file->root, file->path, true);
    int fd = parent < 0 ? parent
                        : dio_fs_open(parent, dio_path_last_part(file->path),
                                      O_WRONLY | O_CREAT | O_NOFOLLOW, file->kind->mode);
    dio_fs_close(&parent);
    int error = fd < 0 ? fd : 0;
    if (!error && file->kind->is_durable)
        error = dio_path_sync_ancestors(file->root, file->path);
    if (error || !atomic_compare_exchange_strong(&file->fd, &(int){-1}, fd))
        dio_fs_close(&fd);
    return error;
}

static int write_cargo(void *context, struct dio_cargo cargo)
{
    struct dio_leased_file *file = context;
    int error = file->fd < 0 ? create(file) : 0;
    if (!error)
        error = dio_fs_write(file->fd, cargo.bytes, cargo.size,
                             atomic_fetch_add(&file->size_bytes, cargo.size));
    return !error && file->kind->is_durable ? dio_fs_sync_data(file->fd) : error;
}

int dio_leased_file_append(struct dio_leased_file *file, struct dio_cargo cargo)
{
    return dio_group_commit(&file->writes, write_cargo, file, cargo);
}

void dio_leased_file_close(struct dio_leased_file *file)
{
    int fd = atomic_exchange(&file->fd, -1);
    dio_fs_close(&fd);
}
