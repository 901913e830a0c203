/* A client's attachment to one server: the control connection, and an endpoint through which that
 * server reads the buffer. Both are made anew for each server, so an old one can read nothing. */
#pragma once

#include "client/settings.h"
#include "core/failover.h"
#include "fabric/fabric.h"
#include "net/channel.h"
#include "net/contact.h"

struct dio_session {
    const struct dio_settings *settings;
    const void *buffer;

    struct dio_channel channel;
    struct dio_fabric *fabric; /* NULL without a server */
    struct dio_region buffer_region, landing_region;
    uint32_t block_bytes;
    char provider[DIO_DOMAIN_NAME_BYTES];
    struct dio_address place;   /* of the endpoint */
    struct dio_address address; /* of the present server, or else the last tried */

    struct dio_failover failover;
    struct dio_address joined;    /* the last server that took the client */
    struct dio_address suggested; /* by the group */
};

void dio_session_init(struct dio_session *session, const struct dio_settings *settings,
                      const void *buffer);

/* Tries one address, for a small part of the timeout. The contact file is read anew each time. A
 * failure leaves a message. Returns the error with which to give up, or else 0. */
int dio_session_try_join(struct dio_session *session);

/* Joins the server at `address` and no other. After a failure, leave it. */
int dio_session_join(struct dio_session *session, const struct dio_address *address,
                     const struct dio_credentials *credentials);

/* Afterwards nobody can read the client's memory. */
void dio_session_leave(struct dio_session *session, bool orderly);
