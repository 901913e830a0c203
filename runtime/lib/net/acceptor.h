/* Where a receiver's links come in. Behind a gate that keeps strangers out, it greets each TCP
 * stream and holds it until the rest of its link has come. It never waits. */
#pragma once

#include "net/contact.h"
#include "net/link_options.h"
#include "net/striped_receiver.h"

struct dio_door;

/* Takes over `listener`. */
struct dio_door *dio_door_open(int listener, const struct dio_credentials *credentials,
                               const struct dio_link_options *options);
void dio_door_close(struct dio_door *door);

/* Call dio_door_next when this descriptor is readable or this deadline comes. */
int dio_door_fd(const struct dio_door *door);
uint64_t dio_door_deadline_ns(const struct dio_door *door);

/* Returns a complete link, which is then the caller's, or NULL. */
struct dio_bundle *dio_door_next(struct dio_door *door);
