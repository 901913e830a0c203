/* Accepts a daemon's connections, admits those that know the secret, and lets the silent ones
 * expire. Nothing behind it sees a byte from a stranger. It never waits. */
#pragma once

#include "net/contact.h"
#include "net/link_options.h"
#include "net/striped_receiver.h"

struct dio_acceptor;

/* Takes over `listener`. `link` is for a receiver, whose connections are the TCP streams of links,
 * and otherwise NULL. It is borrowed. */
struct dio_acceptor *dio_acceptor_open(int listener, const struct dio_credentials *credentials,
                                       const struct dio_link_options *link);
void dio_acceptor_close(struct dio_acceptor *acceptor);

/* Ask for the next connection or link when this descriptor is readable or this deadline comes. */
int dio_acceptor_fd(const struct dio_acceptor *acceptor);
uint64_t dio_acceptor_deadline_ns(const struct dio_acceptor *acceptor);

/* Returns true with an admitted connection, which is then the caller's and may already hold
 * input. */
bool dio_acceptor_next(struct dio_acceptor *acceptor, struct dio_channel *channel);

/* Returns a link whose streams have all shaken hands, which is then the caller's, or NULL. */
struct dio_striped_receiver *dio_acceptor_next_link(struct dio_acceptor *acceptor);

uint64_t dio_acceptor_refusals(const struct dio_acceptor *acceptor);
