#include "preload/places.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define LINKS_MAX 40

static bool resolve_directory(int directory, const char *given, char path[PATH_MAX])
{
    if (!given[0])
        return path_of_descriptor(directory, path);
    if (scope_is_root(given))
        return snprintf(path, PATH_MAX, "%.*s", (int)strlen(given) - 1, given) > 0;
    int handle = set_aside(openat(directory, given, O_PATH | O_DIRECTORY | O_CLOEXEC));
    bool is_found = handle >= 0 && path_of_descriptor(handle, path);
    close_handle(&handle);
    return is_found;
}

/* Only files are ever pending, so the file system knows the way to their directories. */
static bool resolve_parent(struct place *place, int directory, const char *given)
{
    char copy[PATH_MAX], leaf[NAME_MAX + 1];
    size_t length = given ? strlen(given) : 0;
    for (; length > 1 && given[length - 1] == '/'; length--)
        place->has_slash = true;
    if (length == 0 || length >= sizeof copy)
        return false;
    *(char *)mempcpy(copy, given, length) = '\0';
    char *slash = strrchr(copy, '/'), *last = slash ? slash + 1 : copy;
    if (!last[0] || strcmp(last, ".") == 0 || strcmp(last, "..") == 0)
        return resolve_directory(directory, copy, place->path);
    if (snprintf(leaf, sizeof leaf, "%s", last) > NAME_MAX)
        return false;
    *last = '\0';
    if (!resolve_directory(directory, copy, place->path))
        return false;
    length = place->path[1] ? strlen(place->path) : 0;
    return (size_t)snprintf(place->path + length, PATH_MAX - length, "/%s", leaf) <
           PATH_MAX - length;
}

/* A path that leads nowhere is left for libc to refuse. One that is merely too long to be spelled
 * out could be a marker's. */
static void name(struct place *place, int directory, const char *given, int how)
{
    *place = (struct place){.target = {ROLE_IGNORED, -1, place->path}, .how = how, .is_idle = true};
    errno = 0;
    place->is_named = resolve_parent(place, directory, given);
    if (place->is_named)
        place->target.role = role_of_path(place->path);
    else if (errno == 0 || errno == ENAMETOOLONG || errno == EMFILE)
        place->target.role = ROLE_ORDERED;
    place->is_absent = !place->is_named && errno == ENOENT;
    if (!place->is_named)
        place->path[0] = '\0';
    if (place->has_slash && place->target.role == ROLE_CACHED)
        place->target.role = ROLE_PLAIN;
}

static void probe(struct place *place, struct dio_cache_answer answer, int file)
{
    close_handle(&place->target.fd);
    place->is_pending = answer.name_state != DIO_NAME_UNCHANGED;
    place->is_idle = answer.is_idle;
    place->error = -answer.error;
    place->begun_before = answer.changes_so_far + 1;
    if (place->is_idle && place->how & UNLESS_IDLE)
        return;
    place->target.fd = place->is_pending ? file : open_handle(place->path, O_NOFOLLOW);
    place->is_absent = place->target.fd < 0 && (place->is_pending || errno == ENOENT);
    place->target.identity = identity_of(place->target.fd);
}

static void look_up(struct place *place)
{
    struct dio_cache_answer answer = {.is_idle = !cache_is_busy()};
    int file = -1;
    if (place->target.role >= ROLE_PLAIN && !answer.is_idle)
        answer = cache_ask_name(
            (struct dio_cache_request){DIO_LOOK_UP, .name = key_of_name(place->path)},
            &place->target, NULL, &file);
    if (place->is_named)
        probe(place, answer, file);
}

/* Returns false if another had one of the names, and has let go. */
static bool claim(struct place *place, const struct place *second)
{
    struct dio_cache_request request = {DIO_CLAIM, .name = key_of_name(place->path)};
    if (second && second->is_named && strcmp(place->path, second->path) != 0)
        request.new_name = key_of_name(second->path);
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
        look_up(place);
        if (place->target.fd >= 0 || place->is_idle)
            return;
    }
}

/* Such as /dev/stdout, which leads to an open file whatever has become of its name. */
static void follow_descriptor_link(struct place *place)
{
    close_handle(&place->target.fd);
    place->target.fd = open_handle(place->path, 0);
    place->target.identity = identity_of(place->target.fd);
    place->is_named = false;
    if (path_of_descriptor(place->target.fd, place->path))
        place->target.role = role_of_path(place->path);
}

/* The path that the link spells, from the root. */
static bool read_link(const struct place *place, char path[PATH_MAX])
{
    char text[PATH_MAX];
    ssize_t length = readlinkat(place->target.fd, "", text, sizeof text);
    if (length <= 0)
        return false;
    int parent_length = text[0] == '/' ? 0 : (int)(place_leaf(place) - place->path);
    return snprintf(path, PATH_MAX, "%.*s%.*s", parent_length, place->path, (int)length, text) <
           PATH_MAX;
}

void place_find(struct place *place, int directory, const char *given, int how)
{
    char next[PATH_MAX];
    for (int links = 0;; links++, given = next) {
        name(place, directory, given, how);
        if (how & CLAIMING && place->target.role == ROLE_CACHED)
            claim_unless_created(place);
        else
            look_up(place);
        if (!(how & FOLLOWING) || !S_ISLNK(place->target.identity.mode) || links == LINKS_MAX)
            return;
        if (strncmp(place->path, "/proc/", strlen("/proc/")) == 0) {
            follow_descriptor_link(place);
            return;
        }
        if (!read_link(place, next))
            return;
        place_close(place);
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
    if (!is_cached || !first->is_named)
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
    cache_release(&place->claim);
}

const char *place_leaf(const struct place *place)
{
    return strrchr(place->path, '/') + 1;
}

int place_open_directory(const struct place *place)
{
    char parent[PATH_MAX];
    snprintf(parent, sizeof parent, "%.*s", (int)(place_leaf(place) - place->path), place->path);
    return open_handle(parent, O_DIRECTORY);
}

struct dio_cache_packet place_packet(const struct place *place, enum dio_request_kind kind,
                                     int directory)
{
    struct dio_cache_packet packet = dio_cache_packet(DIO_PACKET_REQUEST);
    packet.request = (struct dio_cache_request){(uint8_t)kind, .begun_before = place->begun_before};
    packet.descriptors[DIO_THE_DIRECTORY] = directory;
    return packet;
}
