#include "preload/places.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LINKS_MAX 40

static enum presence presence_after(int error_number)
{
    if (error_number == ENOENT)
        return ABSENT;
    bool is_lasting = error_number == EACCES || error_number == ENOTDIR || error_number == ELOOP ||
                      error_number == ENAMETOOLONG;
    return is_lasting ? NOT_LOOKED_AT : IN_DOUBT;
}

/* Leaves the directory's part in `path`. False for what libc is to refuse. */
static bool split(struct place *place, const char *given)
{
    size_t length = given ? strlen(given) : 0;
    for (; length > 1 && given[length - 1] == '/'; length--)
        place->has_slash = true;
    if (length == 0 || length >= sizeof place->path)
        return false;
    *(char *)mempcpy(place->path, given, length) = '\0';
    char *slash = strrchr(place->path, '/'), *last = slash ? slash + 1 : place->path;
    bool is_dots = !last[0] || strcmp(last, ".") == 0 || strcmp(last, "..") == 0;
    if (snprintf(place->leaf, sizeof place->leaf, "%s", is_dots ? "." : last) > NAME_MAX)
        return false;
    if (!is_dots)
        *last = '\0';
    return true;
}

static bool spell_out(struct place *place)
{
    if (!path_of_descriptor(place->directory, place->path))
        return false;
    size_t length = place->path[1] ? strlen(place->path) : 0, room = PATH_MAX - length;
    return strcmp(place->leaf, ".") == 0 ||
           (size_t)snprintf(place->path + length, room, "/%s", place->leaf) < room;
}

/* Only files are ever pending, so the file system knows the way to their directories. A path that
 * cannot be spelled out could be anything's. */
static void name(struct place *place, int directory, const char *given, int how)
{
    *place = (struct place){.target = {ROLE_IGNORED, -1, place->path},
                            .directory = directory,
                            .directory_handle = -1,
                            .how = how,
                            .is_idle = true};
    if (!split(place, given))
        return;
    if (place->path[0])
        place->directory = place->directory_handle =
            open_handle(directory, place->path, O_DIRECTORY);
    if (place->directory == -1) {
        place->presence = presence_after(errno);
        place->target.role = place->presence == IN_DOUBT ? ROLE_PLAIN : ROLE_IGNORED;
        return;
    }
    place->name = key_of_name(identity_of(place->directory), place->leaf);
    place->target.role = spell_out(place) ? role_of_path(place->path) : ROLE_PLAIN;
    if (place->has_slash && place->target.role == ROLE_CACHED)
        place->target.role = ROLE_PLAIN;
}

static void take_handle(struct place *place, int handle)
{
    place->presence = handle >= 0 ? PRESENT : presence_after(errno);
    close_handle(&place->target.fd);
    place->target.fd = handle;
    place->target.identity = identity_of(handle);
}

static void probe(struct place *place, struct dio_cache_answer answer, int file)
{
    place->is_pending = answer.name_state != DIO_NAME_UNCHANGED;
    place->is_idle = answer.is_idle;
    place->error = -answer.error;
    place->begun_before = answer.changes_so_far + 1;
    if (!dio_is_key(place->name) || (place->is_idle && place->how & UNLESS_IDLE))
        return;
    errno = ENOENT;
    take_handle(place,
                place->is_pending ? file : open_handle(place->directory, place->leaf, O_NOFOLLOW));
}

static void look_up(struct place *place)
{
    struct dio_cache_answer answer = {.is_idle = !cache_is_busy()};
    int file = -1;
    if (place->target.role >= ROLE_PLAIN && !answer.is_idle)
        answer = cache_ask_name((struct dio_cache_request){DIO_LOOK_UP, .name = place->name},
                                &place->target, NULL, &file);
    probe(place, answer, file);
}

/* Returns false if another had one of the names, and has let go. */
static bool claim(struct place *place, const struct place *second)
{
    struct dio_cache_request request = {DIO_CLAIM, .name = place->name};
    if (second && memcmp(&place->name, &second->name, sizeof place->name) != 0)
        request.new_name = second->name;
    int file;
    struct dio_cache_answer answer = cache_ask_name(request, &place->target, &place->claim, &file);
    if (answer.outcome == DIO_CLAIMED_BY_ANOTHER)
        return false;
    probe(place, answer, file);
    return true;
}

/* When all ranks open one new file, the first creates it and the rest need not take turns. */
static void claim_unless_created(struct place *place)
{
    while (!claim(place, NULL)) {
        place->how &= ~UNLESS_IDLE;
        look_up(place);
        if (place->presence == PRESENT) {
            place->lacks_claim = true;
            return;
        }
    }
}

bool is_descriptor_link(const struct place *place)
{
    return S_ISLNK(place->target.identity.mode) &&
           strncmp(place->path, "/proc/", strlen("/proc/")) == 0;
}

void follow_descriptor_link(struct place *place)
{
    take_handle(place, open_handle(place->directory, place->leaf, 0));
    place->name = (struct dio_key){0};
    place->is_behind_descriptor = path_of_descriptor(place->target.fd, place->path);
    if (place->is_behind_descriptor)
        place->target.role = role_of_path(place->path);
}

static void find_once(struct place *place, int directory, const char *given, int how)
{
    name(place, directory, given, how);
    if (how & CLAIMING && place->target.role == ROLE_CACHED)
        claim_unless_created(place);
    else
        look_up(place);
}

/* Not inlined, for its buffer would then be on every caller's stack. */
static __attribute__((noinline)) void follow_link(struct place *place)
{
    char text[PATH_MAX] = "";
    (void)!readlinkat(place->target.fd, "", text, sizeof text - 1);
    int directory = place->directory, handle = place->directory_handle;
    place->directory_handle = -1;
    place_close(place);
    find_once(place, directory, text, place->how);
    if (place->directory == handle && place->directory_handle < 0)
        place->directory_handle = handle;
    else
        close_handle(&handle);
}

void place_find(struct place *place, int directory, const char *given, int how)
{
    find_once(place, directory, given, how);
    for (int links = 0;
         how & FOLLOWING && S_ISLNK(place->target.identity.mode) && links < LINKS_MAX; links++) {
        if (is_descriptor_link(place))
            follow_descriptor_link(place);
        else
            follow_link(place);
    }
}

void place_find_claimed(struct place *first, int first_directory, const char *first_given,
                        struct place *second, int second_directory, const char *second_given)
{
    name(first, first_directory, first_given, UNLESS_IDLE);
    if (second)
        name(second, second_directory, second_given, 0);
    bool is_cached =
        first->target.role == ROLE_CACHED || (second && second->target.role == ROLE_CACHED);
    if (!is_cached || !dio_is_key(first->name))
        look_up(first);
    else
        while (!claim(first, second))
            continue;
    if (second && !first->is_idle)
        look_up(second);
}

void place_close(struct place *place)
{
    close_handle(&place->target.fd);
    close_handle(&place->directory_handle);
    cache_release(&place->claim);
}

struct dio_cache_packet place_packet(struct place *place, enum dio_request_kind kind)
{
    struct dio_cache_packet packet = dio_cache_packet(DIO_PACKET_REQUEST);
    packet.request = (struct dio_cache_request){(uint8_t)kind, .begun_before = place->begun_before};
    if (dio_changes_contents(kind))
        return packet;
    if (place->directory_handle < 0)
        place->directory_handle = open_handle(place->directory, ".", O_DIRECTORY);
    packet.descriptors[DIO_THE_DIRECTORY] = place->directory_handle;
    return packet;
}
