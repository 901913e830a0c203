#include "store/catalog.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/options.h"

#define MEMORY_MAX_BYTES (128 * DIO_MIB) /* of open files, and again of steps */
#define FILE_IDLE_NS (5 * DIO_SECOND_NS)
#define IDLE_NS (60 * DIO_SECOND_NS)

enum {
    CALLS_AT_ONCE = 64,
    FILES_KEPT = 256,
    SURVEYS_KEPT = 32,
    ANSWERS_KEPT = 8,
};

void dio_catalog_init(struct dio_catalog *catalog, int root, const char *destination)
{
    struct dio_fs_traits traits = {0};
    dio_fs_describe(root, &traits);
    *catalog = (struct dio_catalog){root, destination, traits.kind,
                                    .parallel = dio_parallel_create("survey", CALLS_AT_ONCE)};
    dio_folders_init(&catalog->folders, root, destination, traits.kind);
    dio_log_index_init(&catalog->log, root, catalog->parallel, &catalog->progress);
    dio_cache_init(&catalog->surveys, SURVEYS_KEPT, MEMORY_MAX_BYTES);
    dio_cache_init(&catalog->answers, ANSWERS_KEPT, UINT64_MAX);
    dio_cache_init(&catalog->files, (uint32_t)dio_min(FILES_KEPT, dio_descriptor_limit() / 16),
                   MEMORY_MAX_BYTES);
}

void dio_catalog_forget(struct dio_catalog *catalog, const char *path)
{
    dio_cache_forget(&catalog->files, path);
    dio_cache_forget(&catalog->surveys, path);
    dio_cache_forget(&catalog->folders.cache, path);
}

void dio_catalog_open(struct dio_catalog *catalog, const char *path)
{
    int root = dio_fs_open(AT_FDCWD, path, O_RDONLY | O_DIRECTORY, 0);
    if (root < 0)
        dio_exit_usage("cannot open the directory %s: %s", path, dio_strerror(root));
    dio_catalog_init(catalog, root, path);
}

void dio_catalog_close(struct dio_catalog *catalog)
{
    dio_catalog_forget(catalog, "");
    dio_cache_forget(&catalog->answers, "");
    dio_log_index_rest(&catalog->log, DIO_NEVER);
    dio_parallel_destroy(catalog->parallel);
    dio_fs_close(&catalog->root);
}

static uint64_t ago_ns(uint64_t span_ns)
{
    uint64_t now_ns = dio_now_ns();
    return now_ns - dio_min(now_ns, span_ns);
}

/* Files go soon, for one that another daemon has removed holds its space while it is open. */
void dio_catalog_rest(struct dio_catalog *catalog)
{
    dio_cache_expire(&catalog->files, ago_ns(FILE_IDLE_NS));
    dio_cache_expire(&catalog->surveys, ago_ns(IDLE_NS));
    dio_cache_expire(&catalog->answers, ago_ns(IDLE_NS));
    dio_cache_expire(&catalog->folders.cache, ago_ns(IDLE_NS));
    dio_log_index_rest(&catalog->log, ago_ns(IDLE_NS));
}
