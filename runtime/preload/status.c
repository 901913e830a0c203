#include "preload/status.h"

#include "base/clock.h"
#include "preload/descriptors.h"
#include "preload/places.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>

#define BLOCK_BYTES 512

/* tar takes a file without blocks for one that is all hole. */
static uint64_t blocks_with(struct dio_file_view view, uint64_t real_blocks)
{
    uint64_t blocks = dio_round_up(view.size_bytes, BLOCK_BYTES) / BLOCK_BYTES;
    return view.is_truncated ? blocks : dio_max(blocks, real_blocks);
}

static void overlay_stat(struct stat *status, struct dio_file_view view)
{
    if (view.is_removed)
        status->st_nlink = 0;
    if (view.modified_ns == 0)
        return;
    status->st_size = (off_t)size_with(view, (uint64_t)status->st_size);
    status->st_blocks = (blkcnt_t)blocks_with(view, (uint64_t)status->st_blocks);
    status->st_mtim = status->st_ctim = dio_timespec(view.modified_ns);
}

static void overlay_statx(struct statx *status, struct dio_file_view view)
{
    if (view.is_removed)
        status->stx_nlink = 0;
    if (view.modified_ns == 0)
        return;
    struct timespec time = dio_timespec(view.modified_ns);
    status->stx_size = size_with(view, status->stx_size);
    status->stx_blocks = blocks_with(view, status->stx_blocks);
    status->stx_mtime = status->stx_ctime =
        (struct statx_timestamp){time.tv_sec, (uint32_t)time.tv_nsec};
}

/* The cache is asked first: whatever it then leaves out has landed, and the file system shows. */
static int measure(const struct target *target, struct status status)
{
    if (!may_be_cached(target) || !S_ISREG(target->identity.mode))
        return PASS;
    struct dio_file_view view;
    int error = cache_measure(target, &view);
    if (error)
        return error;
    if (status.stat ? fstat(target->fd, status.stat)
                    : statx(target->fd, "", AT_EMPTY_PATH, status.statx_mask, status.statx))
        return -errno;
    if (status.stat)
        overlay_stat(status.stat, view);
    else
        overlay_statx(status.statx, view);
    return 0;
}

static int measure_place(const struct place *place, struct status status)
{
    if (place->presence == ABSENT)
        return -ENOENT;
    if (place->presence == IN_DOUBT || place->error == -EMFILE)
        return cache_await_all(&place->target) == -EMFILE ? -EMFILE : PASS;
    if (place->has_slash)
        return place->is_pending ? -ENOTDIR : PASS;
    return measure(&place->target, status);
}

int status_current(int directory, const char *given, int flags, struct status status)
{
    if (flags & AT_EMPTY_PATH && (!given || !given[0])) {
        struct target target;
        return descriptor_enter("fstat", directory, ROLE_PLAIN, &target)
                   ? (int)leave_with(measure(&target, status))
                   : PASS;
    }
    enter("stat");
    struct place place;
    place_find(&place, directory, given, flags & AT_SYMLINK_NOFOLLOW ? 0 : FOLLOWING);
    int result = measure_place(&place, status);
    place_close(&place);
    return (int)leave_with(result);
}

/* /proc shows the name that the file has so far, and any change in its directory may be to that. */
static void await_name_behind_descriptor(struct place *place)
{
    char *slash = strrchr(place->path, '/');
    if (!place->is_behind_descriptor || place->target.role < ROLE_PLAIN || !slash)
        return;
    slash[1] = '\0';
    int directory = open_handle(AT_FDCWD, place->path, O_DIRECTORY);
    struct dio_key name = key_of_name(identity_of(directory), ".");
    close_handle(&directory);
    cache_ask((struct dio_cache_request){DIO_AWAIT_NAMES, .name = name}, &place->target);
}

/* The path of descriptor -1 does not exist, and readlink tells no file from a directory. */
void detour_begin(struct detour *detour, const char *call, int directory, const char *given,
                  enum link_use use)
{
    *detour = (struct detour){given, -1};
    if (!look_matters())
        return;
    enter(call);
    struct place place;
    place_find(&place, directory, given, use == FOLLOWS_LINK ? FOLLOWING : 0);
    if (place.is_pending) {
        detour->handle = place.target.fd;
        detour->text = dio_descriptor_path(place.target.fd);
        detour->path = use == READS_LINK && place.presence != ABSENT ? "/" : detour->text.text;
        place.target.fd = -1;
    } else if (use == READS_LINK && is_descriptor_link(&place) && strstr(place.path, "/fd/")) {
        follow_descriptor_link(&place);
        await_name_behind_descriptor(&place);
    }
    place_close(&place);
    leave();
}

void detour_end(struct detour *detour)
{
    close_handle(&detour->handle);
}

static void await_names(const char *call, int directory, const char *given, int how, bool lists)
{
    if (!look_matters())
        return;
    enter(call);
    struct place place;
    place_find(&place, directory, given, how);
    struct dio_key name = lists ? key_of_name(place.target.identity, ".") : place.name;
    if (lists ? place.target.role >= ROLE_PLAIN : place.is_pending)
        cache_ask((struct dio_cache_request){DIO_AWAIT_NAMES, .name = name}, &place.target);
    else if (!lists)
        await_name_behind_descriptor(&place);
    place_close(&place);
    leave();
}

void await_name(const char *call, int directory, const char *given, bool follows)
{
    await_names(call, directory, given, follows ? FOLLOWING : 0, false);
}

void await_names_in(const char *call, int directory, const char *given)
{
    await_names(call, directory, given, FOLLOWING, true);
}

int await_everything(const char *call)
{
    if (!look_matters())
        return 0;
    enter(call);
    int error = cache_await_all(&(struct target){ROLE_IGNORED, -1, ""});
    leave();
    return error;
}
