#include "inspect/item.h"

#include "base/error.h"
#include "base/json.h"
#include "store/survey.h"

#include <inttypes.h>
#include <stdarg.h>

enum {
    ATTEMPTS_MAX = 8 /* each is lost only to a commit of the same name */
};

char *must_format(const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    dio_must(vasprintf(&text, format, arguments), "vasprintf");
    va_end(arguments);
    return text;
}

void item_take_seal(struct item *item, const struct dio_seal *seal)
{
    item->state = ITEM_COMMITTED;
    item->version = dio_seal_version(seal);
    item->provenance = seal->provenance;
}

struct item item_missing(char *name, const struct dio_seal *seal)
{
    struct item item = {name, .size_bytes = seal->provenance.size_bytes};
    item_take_seal(&item, seal);
    dio_fail(-ENOENT, "it was committed, and is no longer there");
    item_fail(&item, ITEM_MISSING);
    return item;
}

struct item item_damaged_segment(const char *directory, enum dio_segment_kind kind,
                                 struct dio_damage damage)
{
    return (struct item){
        must_format("%s%s", directory, dio_segment_name(kind, damage.segment).text), ITEM_DAMAGED,
        .reason = must_format("the record at byte %" PRIu64 " of the %s is lost", damage.offset,
                              kind == DIO_MANIFEST ? "manifest" : "commit log")};
}

struct item item_of_directory(const char *path, enum item_state state)
{
    struct item item = {path[0] ? must_format("%.*s", (int)strlen(path) - 1, path)
                                : must_format(".")};
    item_fail(&item, state);
    return item;
}

void item_fail(struct item *item, enum item_state state)
{
    free(item->reason);
    item->reason = must_format("%s", dio_error_text());
    item->state = state;
}

void item_free(struct item *item)
{
    free(item->name);
    free(item->reason);
}

int item_compare(const void *a, const void *b)
{
    return strverscmp(((const struct item *)a)->name, ((const struct item *)b)->name);
}

void item_print(const struct item *item)
{
    static const char *const states[] = {
        "committed", "unchecked", "truncated", "damaged", "missing", "unreadable", "doubtful", NULL,
        "changed",   "removed",   "done",      "pending", "pending", "failed",     "failed"};
    if (item->state == ITEM_GONE)
        return;
    struct dio_json json = dio_json_start(stdout, 0);
    dio_json_text(&json, "kind", item->step_length ? "output" : "file");
    dio_json_text(&json, "name", item->name);
    dio_json_text(&json, "state", states[item->state]);
    dio_json_integer(&json, "size_bytes", item->size_bytes);
    dio_json_integer(&json, "unix_time_s", item->provenance.unix_time_ns / DIO_SECOND_NS);
    dio_json_text(&json, "reason", item->reason ? item->reason : "");
    dio_json_finish(&json);
}

/* Examining. */

/* The store looks for manifests only beside names like SERIES/STEP/RANK. */
static int open_outside_series(const struct item *item, const struct examination *how,
                               struct dio_committed *file)
{
    const char *entry = dio_path_last_part(item->name);
    struct dio_folder *folder;
    int error = dio_folder_find(&how->catalog->folders, item->name, DIO_FOLDER_READ, &folder);
    if (error)
        return dio_fail(error, "cannot open its directory: %s", dio_strerror(error));
    struct dio_survey *survey;
    error = dio_survey_take_at(how->catalog, folder->path, 0, DIO_SURVEY_RECORDS, &survey);
    if (!error)
        error = dio_committed_open_in(
            how->catalog, folder->fd, item->name,
            dio_manifests_of_rank(&survey->manifests, strtoull(entry, NULL, 10)), how->began_ns,
            file);
    dio_survey_release(&survey);
    dio_folder_release(&folder);
    return error;
}

static int open_item(const struct item *item, const struct examination *how,
                     struct dio_committed *file)
{
    if (how->step)
        return dio_committed_open_in(how->catalog, how->step->fd, item->name, how->seals,
                                     how->began_ns, file);
    if (item->may_be_part && !dio_parse_part_name(item->name, &(struct dio_step_name){0}))
        return open_outside_series(item, how, file);
    return dio_committed_open(how->catalog, item->name, how->began_ns, file);
}

static enum item_state state_after(const struct item *item, int error)
{
    switch (error) {
    case -EBADMSG:
        return item->size_bytes < item->provenance.size_bytes ? ITEM_TRUNCATED : ITEM_DAMAGED;
    case -ENODATA:
        return ITEM_UNCHECKED;
    case -ELOOP:
        dio_fail(error, "it is a symbolic link, and not into a target of this destination");
        return item->may_be_part ? ITEM_UNREADABLE : ITEM_GONE;
    default:
        return dio_is_not_in_place(error) ? ITEM_GONE : ITEM_UNREADABLE;
    }
}

/* The name is left alone: other threads search by it. */
static void examine_once(struct item *item, const struct examination *how)
{
    struct dio_committed file = {.fd = -1};
    int error = open_item(item, how, &file);
    free(item->reason);
    item->reason = NULL;
    item->file = (struct dio_file_id){file.status.inode, file.status.birth_ns};
    item->size_bytes = file.status.size_bytes;
    item->version = 0;
    item->provenance = (struct dio_provenance){0};
    if (!error || error == -EBADMSG)
        item_take_seal(item, &file.seal);
    if (!error && how->read)
        error = how->read(how->context, &file);
    if (error)
        item_fail(item, state_after(item, error));
    dio_committed_close(&file);
}

void item_examine(struct item *item, struct examination how)
{
    for (int attempt = 0; attempt < ATTEMPTS_MAX; attempt++) {
        const struct item before = *item;
        examine_once(item, &how);
        if (item->state == ITEM_COMMITTED || item->state == ITEM_GONE ||
            (item->state == before.state && item->file.inode == before.file.inode &&
             item->file.birth_ns == before.file.birth_ns))
            return;
        how.step = NULL; /* the records are read anew */
        how.began_ns = DIO_NEVER;
    }
    item->state = ITEM_GONE;
}
