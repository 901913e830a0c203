/* No call removes a name only if it still means a certain file. So a part is first renamed aside,
 * where nobody else can replace it, and put back if it turns out to be a newcomer. */
#include "store/unlink.h"

#include "base/system.h"
#include "store/partial.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

struct unlinking {
    const struct dio_trash *trash;
    int step; /* the directory */
    struct dio_partial_name aside;
    DIO_ARRAY(char *) condemned;
};

/* Gives -ENOENT unless `entry` is the very file. */
static int find_part(const struct unlinking *self, const char *entry,
                     const struct dio_expired_part *part)
{
    struct dio_file_status now;
    int error = dio_path_status_in(self->trash->root, self->step, entry, &now);
    if (error)
        return error;
    return now.inode == part->status.inode && now.birth_ns == part->status.birth_ns ? 0 : -ENOENT;
}

static int unlink_entry(struct unlinking *self, const char *entry)
{
    char *path = dio_trash_condemn(self->trash, self->step, entry);
    int error = unlinkat(self->step, entry, 0) == 0 ? 0 : -errno;
    if (path && !error)
        dio_array_add(&self->condemned, path);
    else
        free(path);
    return error;
}

/* By a link if it can, since that does not replace a commit that is newer still. */
static int put_back(struct unlinking *self, const char *name)
{
    if (linkat(self->step, self->aside.text, self->step, name, 0) == 0)
        unlinkat(self->step, self->aside.text, 0);
    else if (errno == EEXIST)
        return unlink_entry(self, self->aside.text);
    else if (renameat(self->step, self->aside.text, self->step, name) != 0)
        return -errno;
    return dio_path_sync(self->step);
}

static int unlink_part(struct unlinking *self, const struct dio_expired_part *part)
{
    char name[16];
    snprintf(name, sizeof name, "%u", part->rank);
    int error = find_part(self, name, part);
    if (error)
        return error;
    if (renameat(self->step, name, self->step, self->aside.text) != 0)
        return errno == ENOSPC || errno == EDQUOT ? unlink_entry(self, name) : -errno;
    return find_part(self, self->aside.text, part) == 0 ? unlink_entry(self, self->aside.text)
                                                        : put_back(self, name);
}

/* Names first, so that a power cut leaves none that leads nowhere. */
static void free_bytes(struct unlinking *self)
{
    bool synced = self->condemned.count > 0 && dio_path_sync(self->step) == 0;
    for (size_t i = 0; i < self->condemned.count; i++) {
        if (synced)
            dio_trash_collect(self->trash, self->condemned.items[i]);
        free(self->condemned.items[i]);
    }
    free(self->condemned.items);
}

/* What is set aside passes for a partial file, so it is cleared up like one if this daemon dies. */
static int unlink_parts(struct dio_directory *directory, const char *path, int step,
                        const dio_expired_parts *parts)
{
    const struct dio_stream_id nobody = {dio_random_u64(), dio_random_u64()};
    struct unlinking self = {&directory->trash, step, dio_partial_name(nobody)};
    char name[sizeof(struct dio_step_path) + 1];
    snprintf(name, sizeof name, "%s0", path);
    struct dio_journal_page *page = NULL;
    dio_journal_note(&directory->journal, nobody, name, 0, &page);
    int error = 0;
    for (size_t i = 0; i < parts->count && (!error || error == -ENOENT); i++)
        error = unlink_part(&self, &parts->items[i]);
    free_bytes(&self);
    dio_journal_release(&directory->journal, page);
    return error;
}

int dio_unlink_step(struct dio_directory *directory, struct dio_step_path path,
                    const dio_expired_parts *parts)
{
    int step = dio_path_open_parent(directory->root, path.text, false);
    int error = step < 0 ? step : 0;
    if (!error && parts->count > 0)
        error = unlink_parts(directory, path.text, step, parts);
    dio_close(&step);

    path.text[strlen(path.text) - 1] = '\0';
    int parent = dio_path_open_parent(directory->root, path.text, false);
    if (parent >= 0)
        unlinkat(parent, dio_path_last_part(path.text), AT_REMOVEDIR);
    dio_close(&parent);
    return error == -ENOENT ? 0 : error;
}
