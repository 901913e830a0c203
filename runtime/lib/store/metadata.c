#include "store/metadata.h"

#include "base/checksum.h"
#include "base/error.h"
#include "base/user_group.h"
#include "core/name.h"
#include "store/durable_names.h"
#include "store/hidden_names.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Under another group, anybody may have been either in the source's group or outside it. So both
 * classes get only the rights that both had. */
static mode_t mode_under(gid_t group, const struct dio_metadata *metadata)
{
    mode_t mode = metadata->mode, common = mode & (mode >> 3) & S_IRWXO;
    mode_t narrowed = (mode & ~(mode_t)(S_IRWXG | S_IRWXO)) | common << 3 | common;
    return narrowed == mode || dio_user_group_tag(group) == metadata->group_tag ? mode : narrowed;
}

/* A project's directory hands down its group by its set-group-id bit, which is not ours to drop. */
int dio_metadata_set_mode(int fd, const struct dio_metadata *metadata)
{
    struct dio_file_status status;
    int error = metadata->has_mode ? dio_fs_status(fd, "", 0, &status) : 0;
    if (error || !metadata->has_mode)
        return error;
    mode_t mode =
        mode_under(status.group, metadata) | (S_ISDIR(status.mode) ? status.mode & S_ISGID : 0);
    return (status.mode & ALLPERMS) == mode ? 0 : dio_fs_set_mode(fd, mode);
}

struct file_times {
    struct timespec both[2];
};

static struct file_times times_of(const struct dio_metadata *metadata)
{
    return (struct file_times){{
        {(time_t)metadata->accessed.seconds, metadata->accessed.nanoseconds},
        {(time_t)metadata->modified.seconds, metadata->modified.nanoseconds},
    }};
}

int dio_metadata_set_times(int fd, const struct dio_metadata *metadata)
{
    return metadata->has_times ? dio_fs_set_times(fd, "", times_of(metadata).both) : 0;
}

uint64_t dio_metadata_version(const struct dio_file_status *status)
{
    const uint64_t identity[] = {status->inode, status->changed_ns};
    return dio_checksum(identity, sizeof identity);
}

static int explain(int error, const char *action)
{
    if (!error)
        return 0;
    return dio_fail(error, "cannot %s at the destination: %s", action,
                    error == -ELOOP ? "the name passes through a symbolic link"
                                    : dio_strerror(error));
}

static int open_parent(const struct dio_directory *directory, const char *name, bool create)
{
    return name && dio_name_is_normal(name) ? dio_path_open_parent(directory->root, name, create)
                                            : -EINVAL;
}

/* One that exists gets the mode too, before anything is put in it. */
static int make_directory_in(int parent, const char *entry, struct dio_metadata metadata)
{
    metadata.mode |= S_IRWXU;
    int error = dio_fs_make_directory(parent, entry, S_IRWXU);
    if (error && error != -EEXIST)
        return error;
    int made = dio_path_open_directory(parent, entry, false);
    error = made < 0 ? made : dio_metadata_set_mode(made, &metadata);
    dio_fs_close(&made);
    return error;
}

/* --keep may remove a step's directory while it is empty. */
int dio_make_directory(const struct dio_directory *directory, const struct dio_message *request)
{
    int error, attempts = 0;
    do {
        int parent = open_parent(directory, request->text, true);
        error = parent < 0 ? parent
                           : make_directory_in(parent, dio_path_last_part(request->text),
                                               request->fetch.metadata);
        dio_fs_close(&parent);
    } while (dio_fs_is_gone(error) && ++attempts < DIO_MAKE_ATTEMPTS_MAX);
    return explain(error, "make it");
}

static int replace_by_link(const struct dio_directory *directory, int parent, const char *entry,
                           const char *contents, struct dio_stream_id request)
{
    struct dio_partial_name hidden = dio_partial_name(request);
    int error = dio_fs_make_symlink(contents, parent, hidden.text);
    if (error)
        return error;
    char *replaced = dio_trash_condemn(&directory->trash, parent, entry);
    error = dio_fs_rename(parent, hidden.text, parent, entry);
    error = error ? error : dio_sync_names(parent, directory->kind);
    if (error)
        dio_fs_unlink(parent, hidden.text);
    else
        dio_trash_collect(&directory->trash, replaced);
    free(replaced);
    return error;
}

static int make_link_in(const struct dio_directory *directory, int parent, const char *entry,
                        const char *contents, const struct dio_message *request)
{
    int error = dio_fs_make_symlink(contents, parent, entry);
    if (error == -EEXIST)
        error = replace_by_link(directory, parent, entry, contents, request->stream);
    struct file_times times = times_of(&request->fetch.metadata);
    error = error ? error : dio_fs_set_times(parent, entry, times.both);
    return error ? error : dio_sync_names(parent, directory->kind);
}

int dio_make_link(const struct dio_directory *directory, const struct dio_message *request)
{
    const char *separator = request->text ? strstr(request->text, DIO_LINK_SEPARATOR) : NULL;
    if (!separator)
        return explain(-EINVAL, "make it");
    char name[DIO_NAME_MAX_BYTES + 1];
    snprintf(name, sizeof name, "%.*s", (int)(separator - request->text), request->text);
    const char *contents = separator + strlen(DIO_LINK_SEPARATOR);
    /* The store would take it for one of its own, and free the file when either link goes. */
    if (dio_path_leads_to_target(directory->root, contents))
        return dio_fail(-EPERM, "it leads into one of the receiver's targets");
    int parent = open_parent(directory, name, true);
    int error = parent < 0
                    ? parent
                    : make_link_in(directory, parent, dio_path_last_part(name), contents, request);
    dio_fs_close(&parent);
    return explain(error, "make it");
}

/* Reading a source moves its time of access, which alone is no reason to touch the copy. */
static bool has_metadata(const struct dio_file_status *status, const struct dio_metadata *metadata)
{
    return (status->mode & DIO_MODE_BITS) == mode_under(status->group, metadata) &&
           status->modified_ns ==
               metadata->modified.seconds * DIO_SECOND_NS + metadata->modified.nanoseconds;
}

bool dio_has_metadata(int fd, const struct dio_metadata *metadata)
{
    struct dio_file_status status;
    return dio_fs_status(fd, "", DIO_FS_FRESH, &status) == 0 && has_metadata(&status, metadata);
}

static int set_metadata_of(int fd, int parent, const struct dio_fetch *fetch)
{
    struct dio_file_status status;
    int error = dio_fs_status(fd, "", DIO_FS_FRESH, &status);
    if (error || has_metadata(&status, &fetch->metadata))
        return error;
    if (!S_ISDIR(status.mode) && dio_metadata_version(&status) != fetch->version)
        return -EBUSY;
    error = dio_metadata_set_times(fd, &fetch->metadata);
    error = error ? error : dio_metadata_set_mode(fd, &fetch->metadata);
    error = error ? error : dio_fs_sync(fd);
    return error && error != -EINVAL ? error : dio_sync_names_anywhere(parent);
}

int dio_set_metadata(const struct dio_directory *directory, const struct dio_message *request)
{
    int parent = open_parent(directory, request->text, false);
    int fd = parent < 0
                 ? parent
                 : dio_path_open_file(directory->root, parent, dio_path_last_part(request->text),
                                      O_RDONLY | O_NONBLOCK | O_NOCTTY);
    int error = fd < 0 ? fd : set_metadata_of(fd, parent, &request->fetch);
    dio_fs_close(&fd);
    dio_fs_close(&parent);
    return explain(error, "set its mode and times");
}
