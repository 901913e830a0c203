#include "store/fence.h"

#include "base/clock.h"
#include "store/path.h"

#include <inttypes.h>
#include <stdio.h>

#define RAISED "raised"
#define FENCE_LIFE_S (30 * 86400.0) /* far more than clocks differ by */

enum {
    RAISE_ATTEMPTS = 4
};

struct fence_path {
    char text[64];
};

static struct fence_path path_of(struct dio_stream_id stream)
{
    struct fence_path path;
    snprintf(path.text, sizeof path.text, RAISED "/%016" PRIx64 "%016" PRIx64 ".fence",
             stream.client, stream.serial);
    return path;
}

/* A sweep may remove the subdirectory while it is empty. */
static int create(int fences, const char *path)
{
    int fence = -ENOENT;
    for (int attempts = 0; dio_fs_is_gone(fence) && attempts < 3; attempts++) {
        int raised = dio_path_open_parent(fences, path, true);
        fence = raised < 0
                    ? raised
                    : dio_fs_open(raised, dio_path_last_part(path), O_WRONLY | O_CREAT, 0666);
        dio_fs_close(&raised);
    }
    return fence;
}

/* A fence's size is the first epoch that may publish. Writing a byte can only make a file longer,
 * so successors that race cannot lower it. */
static int raise_once(int fences, struct dio_stream_id stream)
{
    struct fence_path path = path_of(stream);
    int fence = create(fences, path.text);
    int error = fence < 0 ? fence : dio_fs_write(fence, "", 1, stream.epoch - 1);
    error = error ? error : dio_fs_sync(fence);
    dio_fs_close(&fence);
    return error ? error : dio_path_sync_ancestors(fences, path.text);
}

/* After a failure the client goes on to its next version of the file, which an earlier epoch could
 * still replace. So a fault is worth another try. */
int dio_fence_raise(int fences, struct dio_stream_id stream)
{
    int error = stream.epoch > 0 ? raise_once(fences, stream) : 0;
    for (int attempts = 1; error && attempts < RAISE_ATTEMPTS; attempts++)
        error = raise_once(fences, stream);
    return error;
}

int dio_fence_check(int fences, enum dio_fs_kind kind, struct dio_stream_id stream)
{
    dio_path_refresh(fences, RAISED, kind);
    struct dio_file_status status;
    int error = dio_fs_status(fences, path_of(stream).text, DIO_FS_FRESH, &status);
    if (error)
        return dio_fs_is_gone(error) ? 0 : error;
    return status.size_bytes > stream.epoch ? DIO_ERROR_FENCED : 0;
}

static int remove_if_old(void *directory, const char *entry)
{
    struct dio_file_status status;
    if (dio_fs_status(*(int *)directory, entry, 0, &status) == 0 &&
        dio_unix_time_s() - (double)status.modified_ns / 1e9 > FENCE_LIFE_S)
        dio_fs_unlink(*(int *)directory, entry);
    return 0;
}

/* Format 1 had no subdirectory. */
void dio_fence_sweep(int fences)
{
    dio_path_each_entry(fences, ".fence", remove_if_old, &fences);
    int raised = dio_path_open_directory(fences, RAISED, false);
    if (raised < 0)
        return;
    dio_path_each_entry(raised, ".fence", remove_if_old, &raised);
    dio_fs_close(&raised);
    dio_fs_remove_directory(fences, RAISED);
}
