#include "copy/origin.h"

#include "base/error.h"
#include "core/name.h"

#include <stdio.h>
#include <unistd.h>

static char *must_copy(const char *text, size_t length)
{
    return memcpy(dio_must_allocate(length + 1), text, length);
}

static size_t directory_bytes(const char *path)
{
    return (size_t)(dio_path_last_part(path) - path);
}

/* `real` gets the absolute path of the file, but leaves its last part as it is. */
static bool resolve(const char *path, char real[PATH_MAX])
{
    char directory[PATH_MAX], resolved[PATH_MAX];
    snprintf(directory, sizeof directory, "%.*s.", (int)directory_bytes(path), path);
    return realpath(directory, resolved) &&
           snprintf(real, PATH_MAX, "%s/%s", resolved[1] ? resolved : "",
                    dio_path_last_part(path)) < PATH_MAX;
}

/* The nearest destination within the first `length` bytes of an absolute path: how many bytes name
 * it, with its slash. 0 if there is none. */
static size_t destination_bytes(const char *real, size_t length)
{
    for (; length > 0; length--) {
        char books[PATH_MAX + sizeof DIO_RESERVED_PREFIX "/"];
        if (real[length - 1] != '/')
            continue;
        snprintf(books, sizeof books, "%.*s" DIO_RESERVED_PREFIX "/", (int)length, real);
        if (access(books, F_OK) == 0)
            break;
    }
    return length;
}

bool is_link_to_target(const char *path)
{
    char contents[PATH_MAX], real[PATH_MAX];
    if (dio_fs_read_symlink(AT_FDCWD, path, contents) != 0 ||
        strlen(dio_path_last_part(contents)) != DIO_TARGET_ENTRY_BYTES || !resolve(path, real))
        return false;
    real[destination_bytes(real, strlen(real))] = '\0';
    int root = dio_fs_open(AT_FDCWD, real, O_PATH | O_DIRECTORY, 0);
    bool leads_there = root >= 0 && dio_path_leads_to_target(root, contents);
    dio_fs_close(&root);
    return leads_there;
}

/* Surveying a step. */

static void forget_step(struct origins *origins)
{
    free(origins->directory);
    free(origins->failure);
    origins->directory = origins->failure = NULL;
    dio_survey_release(&origins->survey);
}

static void close_catalog(struct origins *origins)
{
    if (origins->root[0])
        dio_catalog_close(&origins->catalog);
    origins->root[0] = '\0';
}

void origins_forget(struct origins *origins)
{
    forget_step(origins);
    close_catalog(origins);
}

static int open_catalog(struct origins *origins, const char *real, size_t root_bytes)
{
    if (strlen(origins->root) == root_bytes && memcmp(origins->root, real, root_bytes) == 0) {
        dio_catalog_forget(&origins->catalog, ""); /* it would hold every step's descriptor */
        return 0;
    }
    close_catalog(origins);
    snprintf(origins->root, sizeof origins->root, "%.*s", (int)root_bytes, real);
    int root = dio_fs_open(AT_FDCWD, origins->root, O_RDONLY | O_DIRECTORY, 0);
    if (root >= 0) {
        dio_catalog_init(&origins->catalog, root, origins->root);
        return 0;
    }
    dio_fail(root, "cannot open %s: %s", origins->root, dio_strerror(root));
    origins->root[0] = '\0';
    return root;
}

static bool has_manifests(const char *directory)
{
    struct dio_step_listing listing = {0};
    int fd = dio_fs_open(AT_FDCWD, directory[0] ? directory : ".", O_RDONLY | O_DIRECTORY, 0);
    bool has_any = fd >= 0 && dio_step_list(fd, &listing) == 0 && listing.manifests.count > 0;
    dio_step_listing_free(&listing);
    dio_fs_close(&fd);
    return has_any;
}

/* Manifests make a step of any directory, which needs no destination around it. Without them a
 * destination's commit log may know of parts. */
static int survey_step(struct origins *origins, const char *path)
{
    char real[PATH_MAX];
    if (!resolve(path, real))
        return 0;
    size_t end = directory_bytes(real), root_bytes = destination_bytes(real, end);
    struct dio_step_name parsed = {0};
    if (root_bytes == 0 || end - root_bytes > DIO_NAME_MAX_BYTES)
        root_bytes = end;
    if (!dio_parse_part_name(real + root_bytes, &parsed) && !has_manifests(origins->directory))
        return 0;
    snprintf(origins->step.text, sizeof origins->step.text, "%.*s", (int)(end - root_bytes),
             real + root_bytes);
    int error = open_catalog(origins, real, root_bytes);
    return error ? error
                 : dio_survey_take_at(&origins->catalog, origins->step.text, parsed.step,
                                      DIO_SURVEY_PARTS, &origins->survey);
}

static int enter_directory_of(struct origins *origins, const char *path)
{
    size_t length = directory_bytes(path);
    if (!origins->directory || strlen(origins->directory) != length ||
        memcmp(origins->directory, path, length) != 0) {
        forget_step(origins);
        origins->directory = must_copy(path, length);
        if (survey_step(origins, path) != 0)
            origins->failure = must_copy(dio_error_text(), strlen(dio_error_text()));
    }
    return origins->failure ? dio_fail(-EIO, "%s", origins->failure) : 0;
}

/* One part. */

static int compare_rank(const void *rank, const void *part)
{
    return dio_compare(*(const uint64_t *)rank, ((const struct dio_part *)part)->rank);
}

/* The copy must complete a step, spoil it or leave it in doubt, just as its source does. The
 * receiver could not tell a part that was moved here from another step. */
static struct dio_writer writer_of(const struct dio_step *step, const struct dio_part *part)
{
    if (part->state == DIO_PART_COMMITTED &&
        part->seal->provenance.directory == step->first.directory) {
        struct dio_writer writer = part->seal->provenance.writer;
        writer.is_copy = true;
        return writer;
    }
    bool is_no_part = part->state == DIO_PART_COMMITTED || part->state == DIO_PART_STRANGER;
    return (struct dio_writer){.rank = is_no_part ? DIO_NO_RANK : 0};
}

static int load_seal(struct origins *origins, const struct dio_seal *seal, struct origin *origin)
{
    origin->version = dio_seal_version(seal);
    origin->size_bytes = seal->provenance.size_bytes;
    origin->chunk_bytes = seal->chunk_bytes;
    struct dio_catalog *catalog = &origins->catalog;
    struct dio_folder *folder;
    int error = dio_folder_find(&catalog->folders, origins->step.text, DIO_FOLDER_READ, &folder);
    if (!error)
        error = dio_seal_load_checksums(catalog->root, folder->fd, seal, &origin->checksums);
    dio_folder_release(&folder);
    return error ? dio_fail(error, "cannot read its checksums: %s", dio_strerror(error)) : 0;
}

static int look_up(struct origins *origins, const char *path, struct origin *origin)
{
    *origin = (struct origin){0};
    const char *entry = dio_path_last_part(path);
    uint64_t rank;
    if (!dio_parse_step_number(entry, strlen(entry), &rank))
        return 0;
    int error = enter_directory_of(origins, path);
    const struct dio_survey *survey = origins->survey;
    if (error || !survey || survey->parts.count == 0)
        return error;
    const struct dio_part *part =
        bsearch(&rank, survey->parts.items, survey->parts.count, sizeof *part, compare_rank);
    if (!part)
        return 0;
    origin->writer = writer_of(&survey->step, part);
    bool was_part = part->seal && part->seal->provenance.writer.writers > 0;
    return was_part ? load_seal(origins, part->seal, origin) : 0;
}

/* A daemon at the source may have moved the record since the survey. */
int origins_find(struct origins *origins, const char *path, struct origin *origin)
{
    int error = look_up(origins, path, origin);
    if (error != -ENODATA)
        return error;
    origins_forget(origins);
    return look_up(origins, path, origin);
}

struct dio_writer origin_writer_at(const struct origin *origin, const char *name)
{
    struct dio_step_name parsed;
    bool has_place = origin->writer.writers > 0
                         ? dio_parse_step_name(name, &origin->writer, &parsed)
                         : dio_parse_part_name(name, &parsed);
    return has_place ? origin->writer : (struct dio_writer){0};
}
