#include "preload/writing.h"

#include "preload/descriptors.h"
#include "preload/mappings.h"
#include "preload/settings.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/resource.h>
#include <unistd.h>

static const char UNSEEN[] = "that call moves its data within the kernel";

static long then_pass(int error)
{
    return error ? error : PASS;
}

/* The server opens the file afresh, so what only this descriptor allows is beyond it. And only this
 * process can be told of its own `ulimit -f`. */
static const char *refusal_of(const struct target *target, int open_flags)
{
    struct rlimit limit;
    if (open_flags & O_DSYNC)
        return "the file was opened with O_SYNC or O_DSYNC";
    if (!(target->identity.mode & S_IWUSR) && geteuid() != 0)
        return "the file's mode does not let its owner write";
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
        return "the process has a ulimit -f";
    return NULL;
}

/* 0 for what libc is to refuse or ignore. */
static uint64_t total_bytes(const struct iovec *parts, int count, off_t offset)
{
    off_t end = offset < 0 ? 0 : offset;
    for (int i = 0; count <= IOV_MAX && i < count; i++) {
        if (__builtin_add_overflow(end, parts[i].iov_len, &end))
            return 0;
    }
    return (uint64_t)(end - (offset < 0 ? 0 : offset));
}

static long write_directly(const struct target *target, const struct iovec *parts, int count,
                           off_t offset, int flags, const char *reason)
{
    int error = descriptor_note_direct(target, total_bytes(parts, count, offset), reason);
    return error ? error : or_errno(pwritev2(target->fd, parts, count, offset, flags));
}

/* The position moves first, and in one step, for other processes may share it. */
static long defer(const struct target *target, const struct iovec *parts, int count, off_t offset,
                  bool appends)
{
    const uint64_t size_bytes = total_bytes(parts, count, offset);
    const bool moves = offset == AT_POSITION;
    struct payload payload = {parts, .size_bytes = size_bytes, .offset = (uint64_t)offset};
    if (moves && !appends) {
        off_t end = lseek(target->fd, (off_t)size_bytes, SEEK_CUR);
        if (end < 0)
            return -EFBIG;
        payload.offset = (uint64_t)end - size_bytes;
    }
    const char *reason;
    long result = cache_defer_write(appends ? DIO_APPEND : DIO_WRITE, target, &payload, &reason);
    uint64_t taken_bytes = size_bytes - payload.size_bytes;
    if (taken_bytes > 0)
        descriptor_note_write(target, taken_bytes, payload.wait_ns);
    if (moves && appends && taken_bytes > 0)
        lseek(target->fd, (off_t)payload.offset, SEEK_SET);
    if (result == 0)
        return (long)size_bytes;

    off_t rest_offset = moves && appends ? AT_POSITION : appends ? 0 : (off_t)payload.offset;
    struct iovec rest[count];
    int rest_count = (int)(parts + count - payload.parts);
    for (int i = 0; i < rest_count; i++) {
        size_t skip = i == 0 ? payload.skip_bytes : 0;
        rest[i] = (struct iovec){(uint8_t *)payload.parts[i].iov_base + skip,
                                 payload.parts[i].iov_len - skip};
    }
    if (result == PASS)
        result =
            write_directly(target, rest, rest_count, rest_offset, appends ? RWF_APPEND : 0, reason);
    uint64_t written_bytes = taken_bytes + (uint64_t)(result > 0 ? result : 0);
    if (moves && !appends)
        lseek(target->fd, -(off_t)(size_bytes - written_bytes), SEEK_CUR);
    return result < 0 ? result : (long)written_bytes;
}

/* In pieces, another process's append could come between them. The pin keeps others from deferring
 * one meanwhile, to an end that is about to move. */
static long append_directly(const struct target *target, const struct iovec *parts, int count,
                            off_t offset, int flags)
{
    long result = cache_pin(target);
    result = result ? result : cache_await_all(target);
    if (result == 0)
        result = write_directly(target, parts, count, offset, flags,
                                "one append is larger than DARTIO_BUFFER");
    mappings_review();
    return result;
}

static long write_cached(const struct target *target, const struct iovec *parts, int count,
                         off_t offset, int flags)
{
    int open_flags = fcntl(target->fd, F_GETFL);
    if ((open_flags & O_ACCMODE) == O_RDONLY || offset < AT_POSITION ||
        total_bytes(parts, count, offset) == 0)
        return PASS;
    const char *reason =
        flags & ~RWF_APPEND ? "it was given flags" : refusal_of(target, open_flags);
    reason = reason ? reason : cache_refusal();
    bool appends = open_flags & O_APPEND || flags & RWF_APPEND;
    if (!reason && appends && total_bytes(parts, count, offset) > settings.buffer_bytes)
        return append_directly(target, parts, count, offset, flags);
    if (!reason)
        return defer(target, parts, count, offset, appends);
    int error = cache_await_all(target);
    return error ? error : write_directly(target, parts, count, offset, flags, reason);
}

ssize_t write_behind(const char *call, int fd, const struct iovec *parts, int count, off_t offset,
                     int flags)
{
    struct target target;
    if (!descriptor_enter(call, fd, ROLE_ORDERED, &target))
        return PASS;
    return leave_with(target.role == ROLE_CACHED
                          ? write_cached(&target, parts, count, offset, flags)
                          : then_pass(cache_await_all(&target)));
}

static int defer_change(const struct target *target, enum dio_request_kind kind, uint64_t offset)
{
    struct dio_cache_packet packet = dio_cache_packet(DIO_PACKET_REQUEST);
    packet.request = (struct dio_cache_request){
        (uint8_t)kind, .file = key_of_file(target->identity), .offset = offset};
    const char *unused;
    return cache_defer(&packet, target->fd, &unused);
}

int truncate_behind(int fd, off_t size)
{
    struct target target;
    if (!descriptor_enter("ftruncate", fd, ROLE_ORDERED, &target))
        return PASS;
    if (size < 0 || !is_for_writing(fd))
        return (int)leave_with(PASS);
    bool defers = target.role == ROLE_CACHED && !refusal_of(&target, fcntl(fd, F_GETFL));
    return (int)leave_with(defers ? defer_change(&target, DIO_TRUNCATE, (uint64_t)size)
                                  : then_pass(cache_await_all(&target)));
}

/* A file that is not cached has waited already, if it has been changed. A directory is synced for
 * the sake of the names in it. */
int sync_in_order(const char *call, int fd)
{
    struct target target;
    if (!descriptor_enter(call, fd, ROLE_PLAIN, &target))
        return PASS;
    bool is_directory = S_ISDIR(target.identity.mode);
    if (settings.defers_fsync && (target.role == ROLE_CACHED || is_directory))
        return (int)leave_with(defer_change(&target, DIO_SYNC, 0));
    if (target.role != ROLE_CACHED && !is_directory &&
        cache_ask((struct dio_cache_request){DIO_MEASURE}, &target).view.modified_ns == 0)
        return (int)leave_with(PASS);
    return (int)leave_with(then_pass(cache_await_all(&target)));
}

int await_turn(const char *call, int fd, size_t size_bytes)
{
    struct target target;
    if (!change_matters(fd) || !descriptor_enter(call, fd, ROLE_ORDERED, &target))
        return PASS;
    if (size_bytes > 0 && target.role == ROLE_CACHED && settings.is_strict)
        return (int)leave_with(descriptor_note_direct(&target, 0, UNSEEN));
    return (int)leave_with(then_pass(cache_await_all(&target)));
}

ssize_t note_unseen_write(const char *call, int fd, ssize_t result)
{
    struct target target;
    if (result > 0 && is_cached(fd) && !is_inside &&
        descriptor_enter(call, fd, ROLE_CACHED, &target)) {
        descriptor_note_direct(&target, (uint64_t)result, UNSEEN);
        leave();
    }
    return result;
}
