#include "operate/readers.h"

#include "store/path.h"

#include <unistd.h>

/* What `mode` in one group may become in another, where each class gets only what both had. */
static mode_t for_group(gid_t wanted, gid_t group, mode_t mode)
{
    mode_t shared = mode & mode >> 3 & S_IRWXO;
    return group == wanted ? mode : (mode & S_IRWXU) | shared << 3 | shared;
}

/* An output lies beside its step's directory, which therefore does not hide it. */
static mode_t let_through(mode_t directory_mode)
{
    mode_t group = directory_mode & S_IXGRP ? S_IRWXG : 0;
    mode_t others = directory_mode & S_IXOTH ? S_IRWXO : 0;
    return S_IRWXU | group | others;
}

int dio_admit_readers_of(const struct dio_snapshot *snapshot, int fd)
{
    const struct dio_rank_part *parts = snapshot->rank_parts.items;
    struct dio_file_status file;
    int error = dio_fs_status(fd, "", 0, &file);
    if (error)
        return dio_fail(error, "cannot look at it: %s", dio_strerror(error));
    gid_t group = fchown(fd, (uid_t)-1, parts[0].group) == 0 ? parts[0].group : file.group;

    struct dio_step_path path = dio_step_path(snapshot->step.series, snapshot->step.number);
    struct dio_file_status directory;
    mode_t mode = 0; /* if the step has just been removed */
    if (dio_fs_status(snapshot->catalog->root, path.text, 0, &directory) == 0)
        mode = for_group(group, directory.group, let_through(directory.mode));
    for (size_t i = 0; i < snapshot->rank_parts.count; i++)
        mode &= for_group(group, parts[i].group, parts[i].mode);
    /* A file system without modes refuses, and the file stays as private as it was made. */
    dio_fs_set_mode(fd, S_IRUSR | S_IWUSR | (mode & 0066));
    return 0;
}
