#include "preload/contents.h"

#include "preload/descriptors.h"
#include "preload/status.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <unistd.h>

#define READ_MAX_BYTES 0x7ffff000 /* in one call of Linux */

static int await_range(const struct target *target, uint64_t offset, uint64_t size_bytes,
                       struct dio_file_view *view)
{
    struct dio_cache_answer answer = cache_ask(
        (struct dio_cache_request){DIO_AWAIT_RANGE, .offset = offset, .size_bytes = size_bytes},
        target);
    *view = answer.view;
    bool is_known_to_be_spared = answer.outcome != DIO_DONE && target->role != ROLE_CACHED;
    return view->is_damaged && !is_known_to_be_spared ? -answer.error : 0;
}

int await_changes_to(const struct target *target)
{
    return await_range(target, 0, INT64_MAX, &(struct dio_file_view){0});
}

/* Zeroes the bytes from `start` to `end` of the parts taken together. */
static void zero(const struct iovec *parts, uint64_t start, uint64_t end)
{
    for (uint64_t passed = 0; passed < end; passed += parts++->iov_len) {
        uint64_t from = dio_max(start, passed), to = dio_min(end, passed + parts->iov_len);
        if (from < to)
            memset((uint8_t *)parts->iov_base + (from - passed), 0, to - from);
    }
}

/* Only changes to the range are waited for. One that lies beyond it leaves a hole there, which the
 * real file may yet lack. But the file is also short if a truncation has come meanwhile. */
static long read_after_changes(const struct target *target, const struct iovec *parts, int count,
                               off_t offset)
{
    off_t start = offset == AT_POSITION ? lseek(target->fd, 0, SEEK_CUR) : offset;
    if (start < 0 || count < 0 || count > IOV_MAX)
        return PASS;
    uint64_t size_bytes = 0;
    for (int i = 0; i < count; i++)
        size_bytes = dio_min(size_bytes + dio_min(parts[i].iov_len, INT64_MAX), INT64_MAX);
    struct dio_file_view view;
    int error = await_range(target, (uint64_t)start, size_bytes, &view);
    if (error || view.size_bytes <= (uint64_t)start)
        return error ? error : PASS;

    long result = or_errno(preadv2(target->fd, parts, count, offset, 0));
    uint64_t due_bytes =
        dio_min(dio_min(size_bytes, READ_MAX_BYTES), view.size_bytes - (uint64_t)start);
    if (result < 0 || (uint64_t)result >= due_bytes)
        return result;
    if (cache_ask((struct dio_cache_request){DIO_MEASURE}, target).view.grows_since !=
        view.grows_since) {
        if (offset == AT_POSITION)
            lseek(target->fd, -result, SEEK_CUR);
        error = await_changes_to(target);
        return error ? error : PASS;
    }
    zero(parts, (uint64_t)result, due_bytes);
    if (offset == AT_POSITION)
        lseek(target->fd, (off_t)due_bytes - result, SEEK_CUR);
    return (long)due_bytes;
}

ssize_t read_current(const char *call, int fd, const struct iovec *parts, int count, off_t offset)
{
    struct target target;
    if (!descriptor_enter(call, fd, ROLE_PLAIN, &target))
        return PASS;
    return leave_with(read_after_changes(&target, parts, count, offset));
}

static long seek_from_end(const struct target *target, off_t offset)
{
    struct dio_file_view view;
    int error = cache_measure(target, &view);
    if (error)
        return error;
    struct stat status = {0};
    if (view.modified_ns == 0)
        return PASS;
    if (!view.is_truncated && fstat(target->fd, &status) != 0)
        return -errno;
    off_t position;
    if (__builtin_add_overflow(size_with(view, (uint64_t)status.st_size), offset, &position))
        return -EINVAL;
    return or_errno(lseek(target->fd, position, SEEK_SET));
}

off_t seek_current(int fd, off_t offset, int whence)
{
    struct target target;
    if (whence != SEEK_END)
        return await_contents("lseek", fd);
    if (!descriptor_enter("lseek", fd, ROLE_PLAIN, &target))
        return PASS;
    return leave_with(seek_from_end(&target, offset));
}

int await_contents(const char *call, int fd)
{
    struct target target;
    if (!look_matters() || !descriptor_enter(call, fd, ROLE_PLAIN, &target))
        return PASS;
    int error = await_changes_to(&target);
    return (int)leave_with(error ? error : PASS);
}

bool await_contents_under_lock(int fd)
{
    if (!cache_is_close_to_open() || is_inside)
        return false;
    struct target target;
    if (cache_is_busy() && descriptor_enter("lock", fd, ROLE_PLAIN, &target)) {
        cache_measure(&target, &(struct dio_file_view){0});
        leave();
    }
    return true;
}

int prepare_close(int fd)
{
    enter("close");
    struct target target = {ROLE_CACHED, fd, .identity = identity_of(fd)};
    struct dio_cache_answer answer = {0};
    if (is_cached(fd) && cache_is_busy() && S_ISREG(target.identity.mode) && is_for_writing(fd))
        answer = cache_ask((struct dio_cache_request){DIO_MEASURE}, &target);
    descriptor_forget(fd);
    leave();
    return answer.view.is_damaged ? answer.error : 0;
}
