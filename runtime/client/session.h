/* A client's attachment to one server: the control connection and, unless the server is local, an
 * endpoint through which it reads the buffer. Both are made anew for each server, so an old one can
 * read nothing over a fabric. */
#pragma once

#include "client/memory.h"
#include "client/settings.h"
#include "core/failover.h"
#include "fabric/fabric.h"
#include "net/channel.h"
#include "net/contact.h"

struct dio_session {
    const struct dio_settings *settings;
    struct dio_client_memory *memory;

    bool is_joined;
    struct dio_channel channel;
    struct dio_close_on_fork not_inherited; /* or a child would hide this process's death */
    struct dio_fabric *fabric;              /* NULL with a local server, or none */
    struct dio_region buffer_region, landing_region;
    uint32_t block_bytes;
    uint32_t shares; /* how often it has passed its memory to a server */
    char provider[DIO_DOMAIN_NAME_BYTES];
    struct dio_address place;   /* of the endpoint */
    struct dio_address address; /* of the present server, or else the last tried */

    struct dio_failover failover;
    struct dio_address joined;    /* the last server that took the client */
    struct dio_address suggested; /* by the group */
};

/* The first join maps `memory`. */
void dio_session_init(struct dio_session *session, const struct dio_settings *settings,
                      struct dio_client_memory *memory);

/* Tries one address, for a small part of the timeout. The contact file is read anew each time. A
 * failure leaves a message. Returns the error with which to give up, or else 0. */
int dio_session_try_join(struct dio_session *session);

/* Joins the server at `address` and no other. After a failure, leave it. */
int dio_session_join(struct dio_session *session, const struct dio_address *address,
                     const struct dio_credentials *credentials);

/* Afterwards nobody can read lent memory. */
void dio_session_leave(struct dio_session *session, bool orderly);
