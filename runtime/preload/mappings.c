#include "preload/mappings.h"

#include "preload/contents.h"
#include "preload/descriptors.h"
#include "preload/wrap.h"

#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int prepare(const struct target *target, size_t size_bytes, bool is_writable)
{
    int error = 0;
    if (target->role == ROLE_CACHED && is_writable)
        error = descriptor_note_direct(target, size_bytes, "stores to a mapping cannot be seen");
    if (!error && target->role == ROLE_CACHED && !cache_refusal())
        error = cache_pin(target);
    else if (!error && may_be_cached(target) && cache_is_busy())
        error = await_changes_to(target);
    return error || !is_writable ? error : cache_await_all(target);
}

/* The threads that have pinned a file, and have yet to map it. */
static atomic_int mappers;

void *map_file(void *place, size_t size, int protection, int flags, int fd, off_t offset)
{
    struct target target;
    mappers++;
    long error =
        descriptor_enter("mmap", fd, ROLE_ORDERED, &target)
            ? leave_with(prepare(&target, size, flags & MAP_SHARED && protection & PROT_WRITE))
            : 0;
    void *mapping = error ? MAP_FAILED : real_mmap(place, size, protection, flags, fd, offset);
    mappers--;
    return mapping;
}

/* The kernel's list is right whatever has unmapped or moved them. In doubt, there is one. */
static bool maps_cached_file(void)
{
    if (mappers > 0)
        return true;
    char text[2 * PATH_MAX];
    size_t held = 0;
    ssize_t count = -1;
    int fd = open("/proc/thread-self/maps", O_RDONLY | O_CLOEXEC);
    bool is_found = false;
    while (fd >= 0 && !is_found && (count = read(fd, text + held, sizeof text - held)) > 0) {
        char *line = text, *end = text + held + count;
        for (char *stop; (stop = memchr(line, '\n', (size_t)(end - line))); line = stop + 1) {
            *stop = '\0';
            char *path = strchr(line, '/');
            is_found |= path && role_of_path(without_removal_mark(path)) == ROLE_CACHED;
        }
        held = (size_t)(end - line);
        memmove(text, line, held);
    }
    if (fd >= 0)
        real_close(fd);
    return is_found || count != 0;
}

void mappings_review(void)
{
    cache_unpin_unless(maps_cached_file);
}
