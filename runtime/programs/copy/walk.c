#include "copy/walk.h"

#include "base/daemon.h"
#include "base/error.h"
#include "copy/origin.h"
#include "core/name.h"
#include "store/path.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct taken_name {
    const char *name;
    dev_t device;
    ino_t inode;
};

static bool fail(const struct walk *walk, const FTSENT *entry, const char *reason)
{
    if (walk->progress)
        progress_fail(walk->progress, entry->fts_path, reason);
    return false;
}

static bool leave_out(const struct walk *walk, const FTSENT *entry, const char *kind)
{
    if (walk->progress) {
        progress_say(walk->progress, "%s: left out: it is %s", entry->fts_path, kind);
        walk->progress->left_out++;
    }
    return false;
}

/* As with cp -r, a path's last part names it, and "." or ".." there stands for what is inside. */
static size_t unnamed_bytes_of(const char *path)
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    bool is_dots = end - start <= 2 && strspn(path + start, ".") == end - start;
    return is_dots ? end : start;
}

/* A directory is given a file's name inside it, since its own may be empty. */
static bool find_name(const struct walk *walk, const FTSENT *entry, const char *suffix, char *name)
{
    char *typed;
    dio_must(asprintf(&typed, "%s/%s%s", walk->into, entry->fts_path + walk->unnamed_bytes, suffix),
             "asprintf");
    const char *reason;
    int error = dio_name_normalize(typed, name, &reason);
    free(typed);
    return !error || fail(walk, entry, reason);
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct taken_name *)a)->name, ((const struct taken_name *)b)->name);
}

/* The first file of a name has it. The same file a second time is no fault. */
static bool take_name(struct walk *walk, const FTSENT *entry, const char *name)
{
    if (!walk->paths[1])
        return true;
    size_t name_bytes = strlen(name) + 1;
    struct taken_name *mine = dio_must_allocate(sizeof *mine + name_bytes);
    *mine = (struct taken_name){memcpy(mine + 1, name, name_bytes), entry->fts_statp->st_dev,
                                entry->fts_statp->st_ino};
    struct taken_name *const *first = tsearch(mine, &walk->names, compare_names);
    dio_must(first ? 0 : -1, "tsearch");
    if (*first == mine)
        return true;
    if ((*first)->device != mine->device || (*first)->inode != mine->inode)
        fail(walk, entry, "an earlier file has the same name at the destination");
    free(mine);
    return false;
}

static bool name_directory(const struct walk *walk, const FTSENT *entry, char *name)
{
    if (!find_name(walk, entry, "/x", name))
        return false;
    char *slash = strrchr(name, '/');
    *(slash ? slash : name) = '\0';
    return true;
}

/* Records, runs and unfinished files. The receiver keeps its own. */
static bool is_bookkeeping(const FTSENT *entry)
{
    const size_t length = strlen(DIO_RESERVED_PREFIX);
    return entry->fts_level > FTS_ROOTLEVEL &&
           strncmp(entry->fts_name, DIO_RESERVED_PREFIX, length) == 0 &&
           (entry->fts_name[length] == '\0' || entry->fts_name[length] == '-');
}

/* The walk meets it again, as the file that it stands for. */
static bool follow(struct walk *walk, FTSENT *entry)
{
    if (entry->fts_info == FTS_SLNONE)
        return fail(walk, entry, "the target that holds it is missing");
    fts_set(walk->tree, entry, FTS_FOLLOW);
    return false;
}

/* Returns whether it is something to copy. */
static bool consider(struct walk *walk, FTSENT *entry, struct found_file *found)
{
    found->path = entry->fts_path;
    found->status = entry->fts_statp;
    found->depth = (size_t)entry->fts_level;
    if (is_bookkeeping(entry)) {
        fts_set(walk->tree, entry, FTS_SKIP);
        return false;
    }
    if ((entry->fts_info == FTS_SL || entry->fts_info == FTS_SLNONE) &&
        is_link_to_target(entry->fts_path))
        return follow(walk, entry);
    switch (entry->fts_info) {
    case FTS_F:
    case FTS_SL:
    case FTS_SLNONE:
        return find_name(walk, entry, "", found->name) && take_name(walk, entry, found->name);
    case FTS_D:
        if (name_directory(walk, entry, found->name))
            return true;
        fts_set(walk->tree, entry, FTS_SKIP);
        return false;
    case FTS_DP:
        return false;
    case FTS_DEFAULT: /* one that is named may be a pipe, whose data would vanish with status 0 */
        if (entry->fts_level == FTS_ROOTLEVEL)
            return fail(walk, entry, "it is a FIFO, a socket or a device");
        return leave_out(walk, entry, "a FIFO, a socket or a device");
    case FTS_DC:
        return leave_out(walk, entry, "a directory that holds itself");
    default:
        return fail(walk, entry, dio_strerror(-entry->fts_errno));
    }
}

static int in_order_of_name(const FTSENT **a, const FTSENT **b)
{
    return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static bool open_next_tree(struct walk *walk)
{
    char *roots[] = {walk->paths[walk->next_path], NULL};
    if (!roots[0]) {
        tdestroy(walk->names, free);
        walk->names = NULL;
        return false;
    }
    walk->next_path++;
    walk->unnamed_bytes = unnamed_bytes_of(roots[0]);
    walk->tree = fts_open(roots, FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR, in_order_of_name);
    dio_must(walk->tree ? 0 : -1, "fts_open");
    return true;
}

bool walk_next(struct walk *walk, struct found_file *found)
{
    while (walk->tree || open_next_tree(walk)) {
        FTSENT *entry = fts_read(walk->tree);
        if (entry && consider(walk, entry, found))
            return true;
        if (entry)
            continue;
        if (errno && walk->progress)
            progress_fail(walk->progress, walk->paths[walk->next_path - 1], dio_strerror(-errno));
        fts_close(walk->tree);
        walk->tree = NULL;
    }
    return false;
}
