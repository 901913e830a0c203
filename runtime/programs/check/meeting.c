/* A check says that it is there with the file ID.here, and speaks by appending to ID.OTHER_ID. A
 * killed check may have left both, but only a live one can know the other's random id. */
#include "check/meeting.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"
#include "base/units.h"
#include "core/name.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define PAUSE_NS (2 * DIO_MILLISECOND_NS)
#define SEARCH_PAUSE_NS (20 * DIO_MILLISECOND_NS)

struct meeting_path meeting_path(const struct meeting *meeting, const char *id, const char *name)
{
    struct meeting_path path;
    snprintf(path.text, sizeof path.text, "%s/%.16s.%.32s", meeting->path, id, name);
    return path;
}

int meeting_must(struct meeting *meeting, int result, const char *path)
{
    if (result < 0 && !meeting->error)
        meeting->error = dio_fail_errno("%s", path);
    return result;
}

bool meeting_pause(struct meeting *meeting, uint64_t deadline_ns)
{
    if (!meeting->error &&
        dio_await(meeting->check->signal_fd, POLLIN, dio_now_ns() + PAUSE_NS) == 0)
        meeting->error = dio_fail(-EINTR, "interrupted");
    return !meeting->error && dio_now_ns() < deadline_ns;
}

/* NFS version 3 tells a changed directory by its time, which two changes in one tick share. So a
 * check that waits keeps touching it, for the sake of the other. */
static void refresh(const struct meeting *meeting)
{
    utimensat(AT_FDCWD, meeting->path, NULL, AT_SYMLINK_NOFOLLOW);
    dio_refresh_directory(meeting->path);
}

static int open_own(const struct meeting *meeting, const char *name)
{
    return open(meeting_path(meeting, meeting->own_id, name).text,
                O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
}

static bool make_own(const struct meeting *meeting, const char *name)
{
    int fd = open_own(meeting, name);
    return fd >= 0 && close(fd) == 0;
}

/* A check that gives up takes the directory along, so one that has just come may have to make it
 * again. */
static void announce(struct meeting *meeting)
{
    struct stat status;
    if (mkdir(meeting->path, 0700) != 0 && errno != EEXIST) {
        meeting_must(meeting, -1, meeting->path);
        return;
    }
    if (lstat(meeting->path, &status) == 0 && !S_ISDIR(status.st_mode))
        meeting->error = dio_fail(-ENOTDIR, "%s is in the way", meeting->path);
    else if (!make_own(meeting, "here") && errno != ENOENT && errno != ESTALE)
        meeting_must(meeting, -1, meeting->path);
}

/* Greets whoever seems to be there, and notes one that has greeted this check. */
static void look_around(struct meeting *meeting)
{
    DIR *listing = opendir(meeting->path);
    if (!listing)
        return;
    for (const struct dirent *entry; (entry = readdir(listing));) {
        char id[MEETING_ID_BYTES], name[MEETING_ID_BYTES];
        if (sscanf(entry->d_name, "%16[0-9a-f].%16s", id, name) != 2 ||
            strcmp(id, meeting->own_id) == 0)
            continue;
        if (make_own(meeting, id) && strcmp(name, meeting->own_id) == 0)
            memcpy(meeting->other_id, id, sizeof id);
    }
    closedir(listing);
}

struct meeting meeting_begin(const struct check *check, const char *directory, const char *purpose)
{
    struct meeting meeting = {check};
    snprintf(meeting.own_id, sizeof meeting.own_id, "%016" PRIx64, dio_random_u64());
    if (snprintf(meeting.path, sizeof meeting.path, "%s/" DIO_RESERVED_PREFIX "-check-%s",
                 directory, purpose) >= PATH_MAX)
        return (struct meeting){check, .error = dio_fail(-ENAMETOOLONG, "the path is too long")};
    uint64_t deadline_ns = dio_now_ns() + check->timeout_ns;
    do {
        refresh(&meeting);
        announce(&meeting);
        if (!meeting.error)
            look_around(&meeting);
        if (meeting.other_id[0])
            return meeting;
        dio_sleep_until(dio_now_ns() + SEARCH_PAUSE_NS);
    } while (meeting_pause(&meeting, deadline_ns));
    if (!meeting.error)
        meeting.error = dio_fail(
            -ETIMEDOUT,
            "no other check came to %s in %s; run the same command on a second node, which must "
            "share that directory",
            directory, dio_format_quantity(check->timeout_ns, DIO_QUANTITY_NANOSECONDS).text);
    return meeting;
}

/* The file is closed after each message and opened for each look, which is all that NFS promises
 * to keep coherent. */
static void say(struct meeting *meeting, const struct meeting_message *message)
{
    int fd = meeting_must(meeting, open_own(meeting, meeting->other_id), meeting->path);
    if (fd < 0)
        return;
    off_t offset = (off_t)(meeting->exchanges * sizeof *message);
    meeting_must(meeting, (int)pwrite(fd, message, sizeof *message, offset), meeting->path);
    meeting_must(meeting, close(fd), meeting->path);
}

static bool hear(const struct meeting *meeting, struct meeting_message *message)
{
    int fd = open(meeting_path(meeting, meeting->other_id, meeting->own_id).text,
                  O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    size_t size = sizeof *message;
    int error = fd < 0 ? -errno : dio_read_at(fd, message, &size, meeting->exchanges * size);
    dio_close(&fd);
    message->text[sizeof message->text - 1] = '\0';
    return !error && size == sizeof *message && message->text[0];
}

static bool has_been_cleared(const struct meeting *meeting)
{
    return access(meeting_path(meeting, meeting->own_id, "here").text, F_OK) != 0;
}

struct meeting_message meeting_exchange(struct meeting *meeting, struct meeting_message own)
{
    struct meeting_message other = {""};
    if (!meeting->error)
        say(meeting, &own);
    /* The other may be using its whole timeout for a test. */
    uint64_t deadline_ns = dio_now_ns() + 2 * meeting->check->timeout_ns;
    while (!meeting->error && !hear(meeting, &other)) {
        refresh(meeting);
        if ((has_been_cleared(meeting) || !meeting_pause(meeting, deadline_ns)) && !meeting->error)
            meeting->error = dio_fail(-ETIMEDOUT, "the other check stopped answering");
    }
    meeting->exchanges++;
    return other;
}

int64_t meeting_exchange_number(struct meeting *meeting, int64_t own)
{
    struct meeting_message message = {""};
    snprintf(message.text, sizeof message.text, "%" PRId64, own);
    return strtoll(meeting_exchange(meeting, message).text, NULL, 10);
}

void meeting_barrier(struct meeting *meeting)
{
    meeting_exchange_number(meeting, 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    remove(path);
    return 0;
}

/* It may take several tries, while the other check is still at work in it. */
static void clear(const struct meeting *meeting)
{
    struct stat status;
    for (int tries = 0; tries < 8; tries++) {
        refresh(meeting);
        if (lstat(meeting->path, &status) != 0 || !S_ISDIR(status.st_mode))
            return;
        nftw(meeting->path, remove_entry, 4, FTW_DEPTH | FTW_PHYS);
    }
}

/* One of the two has the last word, and the other clears up when it has heard that. */
int meeting_end(struct meeting *meeting)
{
    struct meeting_message farewell = {"done"};
    meeting_barrier(meeting);
    int error = meeting->error;
    if (!error && strcmp(meeting->own_id, meeting->other_id) < 0) {
        say(meeting, &farewell);
        return 0;
    }
    uint64_t deadline_ns = dio_now_ns() + meeting->check->timeout_ns;
    while (!error && !hear(meeting, &farewell) && meeting_pause(meeting, deadline_ns))
        continue;
    if (meeting->path[0])
        clear(meeting);
    return error;
}
