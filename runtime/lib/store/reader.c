#include "store/reader.h"

#include "base/error.h"
#include "store/committed.h"

#include <stdio.h>

struct open_file {
    struct dio_cached cached;
    struct dio_committed committed;
    atomic_bool has_failed;
};

static struct open_file *file_of(struct dio_cached *item)
{
    return item ? DIO_CONTAINER(item, struct open_file, cached) : NULL;
}

static void destroy(struct dio_cached *item)
{
    dio_committed_close(&file_of(item)->committed);
    free(file_of(item));
}

struct request {
    struct dio_catalog *catalog;
    const char *name;
    uint64_t version; /* that is wanted, or 0 */
};

/* NFS may go on taking the name for a file that has lost it, if that file still has another. */
static void refresh_name(const struct request *request)
{
    char parent[DIO_NAME_MAX_BYTES + 1];
    int length = (int)(dio_path_last_part(request->name) - request->name);
    snprintf(parent, sizeof parent, "%.*s", length, request->name);
    dio_path_refresh(request->catalog->root, parent, request->catalog->kind);
}

static bool is_untouched(const struct request *request, const struct open_file *file)
{
    const struct dio_file_status *then = &file->committed.status;
    struct dio_file_status now;
    refresh_name(request);
    return !file->has_failed &&
           dio_path_status_from(request->catalog->destination, request->name, DIO_FS_FOLLOW,
                                &now) == 0 &&
           now.links > 0 && now.inode == then->inode && now.size_bytes == then->size_bytes &&
           now.changed_ns == then->changed_ns;
}

static int fail_replaced(void)
{
    return dio_fail(-ESTALE, "it was replaced or removed while it was being read");
}

static int renew(void *context, struct dio_cached **item)
{
    const struct request *request = context;
    if (*item && is_untouched(request, file_of(*item)))
        return 0;
    struct open_file *file = dio_must_allocate(sizeof *file);
    int error = dio_committed_open(request->catalog, request->name, DIO_NEVER, &file->committed);
    if (error) {
        bool is_damaged =
            error == -EBADMSG && dio_seal_version(&file->committed.seal) == request->version;
        free(file);
        return request->version && dio_is_not_in_place(error) && !is_damaged ? fail_replaced()
                                                                             : error;
    }
    file->cached = (struct dio_cached){1, dio_committed_memory_bytes(&file->committed), destroy};
    *item = &file->cached;
    return 0;
}

static bool is_version(const struct open_file *file, uint64_t version)
{
    return file && dio_seal_version(&file->committed.seal) == version;
}

/* A version that is still open can be read to its end, even if the name has passed to another. */
static int take_file(struct request *request, struct dio_cached **item)
{
    struct dio_cache *files = &request->catalog->files;
    *item = request->version ? dio_cache_peek(files, request->name) : NULL;
    if (is_version(file_of(*item), request->version))
        return 0;
    dio_cached_release(*item);
    int error = dio_cache_get(files, request->name, 0, renew, request, item);
    return error || !request->version || is_version(file_of(*item), request->version)
               ? error
               : fail_replaced();
}

int dio_reader_fetch(struct dio_catalog *catalog, const char *name, const struct dio_fetch *fetch,
                     void *payload, struct dio_fetched *answer)
{
    bool wants_bytes = fetch->kind == DIO_FETCH_BYTES;
    struct dio_cached *item;
    int error =
        take_file(&(struct request){catalog, name, wants_bytes ? fetch->version : 0}, &item);
    struct open_file *file = file_of(item);
    if (!error) {
        answer->version = dio_seal_version(&file->committed.seal);
        answer->size_bytes = file->committed.status.size_bytes;
    }
    if (!error && wants_bytes) {
        error = dio_committed_read(catalog, &file->committed, payload, fetch->length, fetch->offset,
                                   &answer->checksum);
        answer->length = error ? 0 : fetch->length;
        file->has_failed |= error != 0;
    }
    dio_cached_release(item);
    return error;
}
