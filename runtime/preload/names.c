#include "preload/names.h"

#include "preload/descriptors.h"
#include "preload/places.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* A change is deferred only if it is sure to succeed. Another's file may lie in a sticky directory,
 * and one with several names would show the wrong count. */
static bool is_simple_file(const struct place *place)
{
    const struct identity *file = &place->target.identity;
    return S_ISREG(file->mode) && file->owner == geteuid() && file->links == 1;
}

static bool may_defer(const struct place *place)
{
    return dio_is_key(place->name) && place->target.role >= ROLE_PLAIN && !place->has_slash &&
           !place->is_idle && !cache_refusal();
}

/* `to` is NULL for a removal. */
static int defer(struct place *from, const struct place *to)
{
    struct dio_cache_packet packet = place_packet(from, to ? DIO_RENAME : DIO_UNLINK);
    snprintf(packet.name, sizeof packet.name, "%s", from->leaf);
    packet.request.name = from->name;
    packet.request.removed = key_of_file((to ? to : from)->target.identity);
    if (to) {
        snprintf(packet.new_name, sizeof packet.new_name, "%s", to->leaf);
        packet.request.new_name = to->name;
        packet.request.file = key_of_file(from->target.identity);
    }
    const char *unused;
    return faccessat(packet.descriptors[DIO_THE_DIRECTORY], ".", W_OK | X_OK, AT_EACCESS) == 0
               ? cache_defer(&packet, from->target.fd, &unused)
               : PASS;
}

/* Returns PASS when the caller is to make the change. Only a cached name is sure to stay until it
 * lands, for others are removed without a claim. */
static int order(struct place *from, const struct place *to, bool is_simple)
{
    const struct place *weightier = to && to->target.role > from->target.role ? to : from;
    if (weightier->target.role == ROLE_IGNORED)
        return PASS;
    if (from->presence == ABSENT)
        return -ENOENT;
    if (from->error || from->is_idle)
        return from->error ? from->error : PASS;
    bool defers = is_simple && from->target.role == ROLE_CACHED && may_defer(from) &&
                  is_simple_file(from) &&
                  (!to || (may_defer(to) && from->name.high == to->name.high &&
                           (to->presence == ABSENT || is_simple_file(to)) &&
                           !is_same_file(from->target.identity, to->target.identity)));
    int result = defers ? defer(from, to) : PASS;
    if (result != PASS)
        return result;
    int error =
        cache_await_all(from->target.role == ROLE_PLAIN ? &from->target : &weightier->target);
    return error ? error : PASS;
}

/* The real call is made under the claim, or another process could defer a change on the strength of
 * what it is about to undo. */
int rename_in_order(int directory, const char *given, int new_directory, const char *new_given,
                    unsigned flags)
{
    enter("rename");
    struct place from, to;
    place_find_claimed(&from, directory, given, &to, new_directory, new_given);
    int result =
        order(&from, &to, flags == 0 || (flags == RENAME_NOREPLACE && to.presence == ABSENT));
    if (result == PASS)
        result = (int)or_errno(renameat2(directory, given, new_directory, new_given, flags));
    place_close(&to);
    place_close(&from);
    return (int)leave_with(result);
}

int unlink_in_order(int directory, const char *given, int flags)
{
    enter(flags & AT_REMOVEDIR ? "rmdir" : "unlink");
    struct place place;
    place_find_claimed(&place, directory, given, NULL, 0, NULL);
    int result = order(&place, NULL, flags == 0);
    if (result == PASS)
        result = (int)or_errno(unlinkat(directory, given, flags));
    place_close(&place);
    return (int)leave_with(result);
}

int await_turn_at(const char *call, int directory, const char *given, bool follows)
{
    if (!look_matters())
        return PASS;
    enter(call);
    struct place place;
    place_find(&place, directory, given, follows ? FOLLOWING : 0);
    int error = place.presence == ABSENT            ? -ENOENT
                : place.target.role == ROLE_IGNORED ? 0
                                                    : cache_await_all(&place.target);
    place_close(&place);
    return (int)leave_with(error ? error : PASS);
}

/* What is there already may be a FIFO, whose opener must not wait with the claim. */
int making_begin(struct claim *claim, const char *call, int directory, const char *given,
                 bool may_exist)
{
    enter(call);
    struct place place;
    place_find(&place, directory, given, CLAIMING | (may_exist ? FOLLOWING : UNLESS_IDLE));
    int error = place.presence == PRESENT && !may_exist ? -EEXIST
                : place.target.role == ROLE_IGNORED     ? 0
                                                        : cache_await_all(&place.target);
    *claim = (struct claim){0};
    if (!error && (place.presence != PRESENT || S_ISREG(place.target.identity.mode))) {
        *claim = place.claim;
        place.claim = (struct claim){0};
    }
    place_close(&place);
    return (int)leave_with(error ? error : PASS);
}

void making_end(struct claim *claim)
{
    enter("release");
    cache_release(claim);
    leave();
}
