/* The program always gets a descriptor of the real file. While changes are pending, a new file is
 * made under a hidden name and an old one is not emptied: the cache does both in their turn. */
#include "preload/opening.h"

#include "base/system.h"
#include "preload/mappings.h"
#include "preload/places.h"
#include "preload/wrap.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

struct opening {
    int directory;
    const char *given;
    int flags;
    mode_t mode;
};

static int open_as_asked(const struct opening *opening, int flags)
{
    return (int)or_errno(openat(opening->directory, opening->given, flags, opening->mode));
}

static int open_existing(const struct place *place, const struct opening *opening, int flags)
{
    if (!place->is_pending)
        return open_as_asked(opening, flags);
    return (int)or_errno(
        open(dio_descriptor_path(place->target.fd).text, flags & ~(O_CREAT | O_NOFOLLOW)));
}

/* If the cache has closed, the claim is void, and another process may have made the file. */
static int create_later(struct place *place, const struct opening *opening)
{
    struct dio_cache_packet packet = place_packet(place, DIO_CREATE);
    const int directory = packet.descriptors[DIO_THE_DIRECTORY];
    if (directory < 0)
        return -errno;
    snprintf(packet.name, sizeof packet.name, DIO_HIDDEN_PREFIX "%016" PRIx64, dio_random_u64());
    snprintf(packet.new_name, sizeof packet.new_name, "%s", place->leaf);
    cache_announce_hiding(packet);
    int fd = openat(directory, packet.name, opening->flags | O_EXCL, opening->mode);
    if (fd < 0)
        return -errno;
    packet.request.file = key_of_file(identity_of(fd));
    packet.request.new_name = place->name;
    const char *unused;
    int result = cache_defer(&packet, fd, &unused);
    if (result == 0)
        return fd;
    close(fd);
    unlinkat(directory, packet.name, 0);
    return result == PASS ? open_as_asked(opening, opening->flags) : result;
}

static int truncate_later(struct place *place, const struct opening *opening)
{
    int fd = open_existing(place, opening, opening->flags & ~O_TRUNC);
    if (fd < 0)
        return fd;
    struct dio_cache_packet packet = place_packet(place, DIO_TRUNCATE);
    packet.request.file = key_of_file(identity_of(fd));
    const char *unused;
    int result = cache_defer(&packet, fd, &unused);
    result = result == PASS ? (int)or_errno(ftruncate(fd, 0)) : result;
    if (result == 0)
        return fd;
    close(fd);
    return result;
}

static int open_after_all(const struct place *place, const struct opening *opening)
{
    int error = place->is_idle ? place->error : cache_await_all(&place->target);
    return error ? error : open_as_asked(opening, opening->flags);
}

static bool may_defer(const struct place *place)
{
    return place->target.role == ROLE_CACHED && dio_is_key(place->name) && !place->is_idle &&
           !place->error && !cache_refusal();
}

static int open_absent(struct place *place, const struct opening *opening)
{
    if (!(opening->flags & O_CREAT))
        return -ENOENT;
    if (place->has_slash)
        return -EISDIR;
    return may_defer(place) ? create_later(place, opening) : open_after_all(place, opening);
}

/* A FIFO or a device may keep its opener waiting, and that must not happen inside. */
static int open_present(struct place *place, const struct opening *opening)
{
    const int flags = opening->flags;
    if (!S_ISREG(place->target.identity.mode))
        return PASS;
    if (place->has_slash)
        return -ENOTDIR;
    if (flags & O_CREAT && flags & O_EXCL)
        return -EEXIST;
    if (flags & O_TRUNC)
        return may_defer(place) && (flags & O_ACCMODE) != O_RDONLY ? truncate_later(place, opening)
                                                                   : open_after_all(place, opening);
    if (may_be_cached(&place->target) && !place->is_idle && cache_is_close_to_open())
        cache_measure(&place->target, &(struct dio_file_view){0});
    return open_existing(place, opening, flags);
}

static int open_place(struct place *place, const struct opening *opening)
{
    if (place->target.role == ROLE_IGNORED || place->presence == NOT_LOOKED_AT)
        return PASS;
    return place->presence == PRESENT  ? open_present(place, opening)
           : place->presence == ABSENT ? open_absent(place, opening)
                                       : open_after_all(place, opening);
}

/* With nothing pending, the file need not be looked at first. But a link leads to a name that has
 * not been claimed, and a FIFO may wait: both fail here, and take the long way. */
static int open_at_once(const struct opening *opening)
{
    int fd = open_as_asked(opening, opening->flags | O_NOFOLLOW | O_NONBLOCK);
    if (fd >= 0)
        fcntl(fd, F_SETFL, opening->flags);
    return fd == -ELOOP || fd == -ENXIO || fd == -EWOULDBLOCK ? PASS : fd;
}

static int open_found(struct place *place, struct opening opening)
{
    if (place->target.role == ROLE_CACHED)
        mappings_review();
    if (place->lacks_claim && !(opening.flags & O_EXCL))
        opening.flags &= ~O_CREAT;
    bool is_unseen = place->how & UNLESS_IDLE && place->is_idle && !place->error;
    int result = is_unseen ? open_at_once(&opening) : open_place(place, &opening);
    if (result >= 0)
        descriptor_adopt(result, place->path[0] == '/' ? place->path : NULL);
    return result;
}

/* Only a name's claimant may create it. Whoever has found another's file, and then finds it gone,
 * starts again. */
static int find_and_open(const struct opening *opening, int how)
{
    struct place place;
    int result;
    do {
        place_find(&place, opening->directory, opening->given, how);
        result = open_found(&place, *opening);
        place_close(&place);
    } while (result == -ENOENT && place.lacks_claim);
    return result;
}

static int open_inside(const struct opening *opening)
{
    const int flags = opening->flags;
    bool follows = !(flags & O_NOFOLLOW) && !(flags & O_CREAT && flags & O_EXCL);
    int how = (follows ? FOLLOWING : 0) | (flags & O_CREAT ? CLAIMING : 0), result = PASS;
    if (!cache_is_busy() && (flags & O_ACCMODE) != O_RDONLY)
        result = find_and_open(opening, how | UNLESS_IDLE);
    return result != PASS ? result : find_and_open(opening, how);
}

int open_in_order(const char *call, int directory, const char *given, int flags, mode_t mode)
{
    if (flags & O_PATH)
        flags &= ~(O_CREAT | O_TRUNC);
    int fd = PASS;
    if (cache_is_busy() || flags & (O_CREAT | O_TRUNC)) {
        enter(call);
        fd = (int)leave_with(open_inside(&(struct opening){directory, given, flags, mode}));
    }
    if (fd != PASS)
        return fd;
    fd = real_openat(directory, given, flags, mode);
    if (fd >= 0 && (is_remembered(directory) || may_match(directory, given))) {
        enter(call);
        descriptor_adopt(fd, NULL);
        mappings_review();
        leave();
    }
    return fd;
}
