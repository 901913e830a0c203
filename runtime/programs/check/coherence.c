/* What two nodes see of each other through a file system: names, locks and clocks. Each reports
 * what it saw of the other's doings. */
#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"
#include "check/meeting.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* How long a node's cache is given to notice a change by itself. NFS takes up to a minute. */
#define CACHE_PATIENCE_NS (2 * DIO_SECOND_NS)
#define CLOCK_TOLERANCE_S 1.0

enum {
    CLOCK_ROUNDS = 16
};

static void read_text(const char *path, char *text, size_t capacity)
{
    size_t size = capacity - 1;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    bool is_read = fd >= 0 && dio_read_at(fd, text, &size, 0) == 0;
    text[is_read ? size : 0] = '\0';
    dio_close(&fd);
}

/* Two processes on one mount agree about everything, which says nothing about two nodes. */
static bool introduce(struct check *check, struct meeting *meeting, const char *topic)
{
    struct meeting_message host = {""}, kernel = {""};
    struct stat status = {0};
    gethostname(host.text, sizeof host.text - 1);
    if (!host.text[0])
        strcpy(host.text, "a nameless host");
    read_text("/proc/sys/kernel/random/boot_id", kernel.text, sizeof kernel.text);
    if (!kernel.text[0])
        kernel = host;
    stat(meeting->path, &status);
    struct meeting_message other_host = meeting_exchange(meeting, host);
    bool same_kernel = strcmp(meeting_exchange(meeting, kernel).text, kernel.text) == 0;
    int64_t device = (int64_t)status.st_dev;
    bool same_device = meeting_exchange_number(meeting, device) == device;
    if (meeting->error)
        return false;
    if (same_kernel && same_device) {
        check_say(check, CHECK_FIX, topic,
                  "not tested: both checks run on this node; start one on each of two, as with "
                  "srun -N 2 -n 2");
        return false;
    }
    check_say(check, same_kernel ? CHECK_NOTE : CHECK_OK, topic, "%s and %s%s share it", host.text,
              other_host.text, same_kernel ? ", which are two mounts on one node," : "");
    return true;
}

/* Names. */

struct name_test {
    const char *topic, *folder;
    const char *before; /* the file's contents at first, or NULL for no file */
};

static const struct name_test name_tests[] = {{"new file", "new"}, {"rename", "renamed", "old"}};

/* Two levels down, because refreshing the meeting's directory refreshes its children too. */
static struct meeting_path path_in(const struct meeting *meeting, const char *id,
                                   const struct name_test *test, const char *file)
{
    char name[32];
    snprintf(name, sizeof name, "%s/in/%s", test->folder, file);
    return meeting_path(meeting, id, name);
}

static void write_text(struct meeting *meeting, const char *path, const char *text)
{
    int fd = meeting_must(meeting, open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600), path);
    if (fd < 0)
        return;
    meeting_must(meeting, (int)write(fd, text, strlen(text)), path);
    meeting_must(meeting, close(fd), path);
}

static bool is_changed(const char *path)
{
    char text[8];
    read_text(path, text, sizeof text);
    return strcmp(text, "new") == 0;
}

/* Each looks at the other's file before that changes, so that its node has something to cache. */
static void change_after_a_look(struct meeting *meeting, const struct name_test *test)
{
    struct meeting_path folder = path_in(meeting, meeting->own_id, test, ""),
                        file = path_in(meeting, meeting->own_id, test, "file"),
                        draft = path_in(meeting, meeting->own_id, test, "draft");
    struct meeting_path outer = meeting_path(meeting, meeting->own_id, test->folder);
    meeting_must(meeting, mkdir(outer.text, 0700), outer.text);
    meeting_must(meeting, mkdir(folder.text, 0700), folder.text);
    if (test->before)
        write_text(meeting, file.text, test->before);
    meeting_barrier(meeting);
    is_changed(path_in(meeting, meeting->other_id, test, "file").text);
    meeting_barrier(meeting);
    write_text(meeting, test->before ? draft.text : file.text, "new");
    if (test->before)
        meeting_must(meeting, rename(draft.text, file.text), file.text);
    meeting_barrier(meeting);
}

/* Returns how long the change took to show: 0 if at the first look, DIO_NEVER if not in time. */
static uint64_t await_change(struct meeting *meeting, const struct name_test *test, bool refreshes,
                             uint64_t patience_ns)
{
    uint64_t start_ns = dio_now_ns(), waited_ns = 0;
    do {
        if (refreshes)
            dio_refresh_directory(path_in(meeting, meeting->other_id, test, "").text);
        if (is_changed(path_in(meeting, meeting->other_id, test, "file").text))
            return waited_ns ? dio_now_ns() - start_ns : 0;
        waited_ns = dio_now_ns() - start_ns;
    } while (meeting_pause(meeting, start_ns + patience_ns));
    return DIO_NEVER;
}

static void check_name(struct check *check, struct meeting *meeting, const struct name_test *test)
{
    if (meeting->error)
        return;
    change_after_a_look(meeting, test);
    uint64_t start_ns = dio_now_ns();
    uint64_t fresh_ns = 0, plain_ns = await_change(meeting, test, false, CACHE_PATIENCE_NS);
    if (plain_ns == DIO_NEVER)
        fresh_ns = await_change(meeting, test, true, check->timeout_ns);
    double waited_s = (double)(dio_now_ns() - start_ns) / DIO_SECOND_NS;
    if (meeting->error)
        return;
    if (plain_ns == 0)
        check_say(check, CHECK_OK, test->topic, "seen here at once");
    else if (plain_ns != DIO_NEVER)
        check_say(check, CHECK_NOTE, test->topic,
                  "seen here after %.3f s; other programs may see dartio's files that late",
                  waited_s);
    else if (fresh_ns == 0)
        check_say(check, CHECK_NOTE, test->topic,
                  "hidden by this node's cache for over %.0f s, but seen at once when asked for "
                  "afresh, as dartio asks; other programs may see its files late",
                  (double)CACHE_PATIENCE_NS / DIO_SECOND_NS);
    else
        check_say(check, CHECK_FIX, test->topic,
                  "%s here after %.1f s, even when asked for afresh, so a restart may miss the "
                  "latest step; mount it without a cache of names",
                  fresh_ns == DIO_NEVER ? "not seen" : "only seen", waited_s);
}

/* Locks. */

/* Both functions return 0 or an errno, and `probe` gives EAGAIN if it meets a lock. */
struct lock_test {
    const char *topic, *file;
    int (*lock)(int fd), (*probe)(int fd);
    const char *consequence;
};

static int lock_with_fcntl(int fd)
{
    return fcntl(fd, F_OFD_SETLK, &(struct flock){.l_type = F_RDLCK, .l_len = 1}) ? errno : 0;
}

/* It asks, as the store does. NFS version 3 may deny a lock that it would enforce. */
static int probe_with_fcntl(int fd)
{
    struct flock range = {.l_type = F_WRLCK, .l_len = 1};
    if (fcntl(fd, F_OFD_GETLK, &range) != 0)
        return errno;
    return range.l_type == F_UNLCK ? 0 : EAGAIN;
}

static int lock_with_flock(int fd)
{
    return flock(fd, LOCK_EX | LOCK_NB) ? errno : 0;
}

static const struct lock_test lock_tests[] = {
    {"fcntl locks", "fcntl", lock_with_fcntl, probe_with_fcntl,
     "two clients with one rank go unnoticed unless they share a server"},
    {"flock", "flock", lock_with_flock, lock_with_flock, "dartio does not use it"},
};

static int open_lock_file(struct meeting *meeting, const char *id, const struct lock_test *test,
                          int flags)
{
    struct meeting_path path = meeting_path(meeting, id, test->file);
    if (meeting->error)
        return -1;
    return meeting_must(meeting, open(path.text, O_RDWR | O_CLOEXEC | flags, 0600), path.text);
}

/* Each holds a lock on a file of its own, and looks for the other's. */
static void check_lock(struct check *check, struct meeting *meeting, const struct lock_test *test)
{
    int own = open_lock_file(meeting, meeting->own_id, test, O_CREAT | O_EXCL);
    int failure = own >= 0 ? test->lock(own) : 0;
    bool other_holds = meeting_exchange_number(meeting, !failure);
    int other = open_lock_file(meeting, meeting->other_id, test, O_CREAT); /* past any cache */
    int refusal = other >= 0 ? test->probe(other) : 0;
    meeting_barrier(meeting);
    dio_close(&own);
    dio_close(&other);
    if (meeting->error)
        return;
    if (!failure && refusal != EAGAIN)
        failure = refusal;
    if (failure)
        check_say(check, CHECK_NOTE, test->topic, "refused here (%s); %s", dio_strerror(-failure),
                  test->consequence);
    else if (!other_holds)
        check_say(check, CHECK_NOTE, test->topic, "refused on the other node; %s",
                  test->consequence);
    else if (!refusal)
        check_say(check, CHECK_NOTE, test->topic, "the other node's lock is not seen here; %s",
                  test->consequence);
    else
        check_say(check, CHECK_OK, test->topic, "the other node's lock is seen here");
}

/* Clocks. */

static int64_t wall_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * (int64_t)DIO_SECOND_NS + now.tv_nsec;
}

/* A time is read before it is heard, so each exchange bounds the other clock's lead from below. The
 * other's bound on this clock's lead closes the interval. */
static void check_clocks(struct check *check, struct meeting *meeting)
{
    int64_t least_ns = INT64_MIN;
    for (int round = 0; round < CLOCK_ROUNDS; round++) {
        int64_t other_ns = meeting_exchange_number(meeting, wall_clock_ns());
        int64_t lead_ns = other_ns - wall_clock_ns();
        least_ns = lead_ns > least_ns ? lead_ns : least_ns;
    }
    double least_s = (double)least_ns / DIO_SECOND_NS;
    double most_s = -(double)meeting_exchange_number(meeting, least_ns) / DIO_SECOND_NS;
    bool differ = least_s > CLOCK_TOLERANCE_S || most_s < -CLOCK_TOLERANCE_S;
    if (!meeting->error)
        check_say(check, differ ? CHECK_NOTE : CHECK_OK, "clocks",
                  "the other node's differs by %+.3f to %+.3f s%s", least_s, most_s,
                  differ ? "; checkpoints do not depend on that, but the times in reports do" : "");
}

static void adjourn(struct check *check, struct meeting *meeting, const char *topic)
{
    if (meeting_end(meeting) != 0)
        check_say(check, CHECK_FIX, topic, "%s", dio_error_text());
}

void check_destination_between_nodes(struct check *check, const char *directory)
{
    struct meeting meeting = meeting_begin(check, directory, "dir");
    if (introduce(check, &meeting, "other node")) {
        for (size_t i = 0; i < DIO_COUNT(name_tests); i++)
            check_name(check, &meeting, &name_tests[i]);
        for (size_t i = 0; i < DIO_COUNT(lock_tests); i++)
            check_lock(check, &meeting, &lock_tests[i]);
        check_clocks(check, &meeting);
    }
    adjourn(check, &meeting, "other node");
}

/* A contact file needs no more than the meeting itself does: that a new file can be found. */
void check_contact_between_nodes(struct check *check, const char *directory)
{
    struct meeting meeting = meeting_begin(check, directory, "contact");
    introduce(check, &meeting, "--contact");
    adjourn(check, &meeting, "--contact");
}
