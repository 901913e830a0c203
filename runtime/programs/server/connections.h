/* Admitted connections, on the Main thread. Its first message says what each one is: a client, a
 * member of the group, or an operator. */
#pragma once

#include "server/server.h"

enum role {
    ROLE_UNKNOWN,
    ROLE_WELCOMED, /* a client that is opening its endpoint, or passing its memory */
    ROLE_CLIENT,
    ROLE_ABSENT,    /* a local client that lives, without a connection: see server_surrogate.h */
    ROLE_SURROGATE, /* a local client has died, and the core is finishing its streams */
    ROLE_MEMBER,
    ROLE_GONE,
};

struct member {
    struct dio_member core;
    struct dio_address address;
};

struct connection {
    struct dio_list in_server, in_unflushed;
    enum role role;
    bool is_local; /* on the Unix socket */
    bool awaits_room;
    struct dio_join join;
    struct dio_peer *peer;
    struct dio_fabric_peer *fabric_peer;
    struct member *member;

    /* A local client's. */
    struct client_memory *memory;
    struct dio_bequest bequest;
    int alarm; /* for the next look at an absent one; or -1 */
    uint64_t absent_since_ns;

    struct dio_channel channel;
};

static inline const char *member_address(const struct dio_member *member)
{
    return DIO_CONTAINER(member, struct member, core)->address.text;
}

void connection_adopt(struct server *server, const struct dio_channel *channel, bool is_local);
void connection_ready(struct server *server, struct connection *connection);
void connection_tell(struct server *server, struct connection *connection,
                     const struct dio_message *message);

/* A local client's connection is dropped only once its closed streams are seen to. */
void connection_end(struct server *server, struct connection *connection);
void connection_forget(struct server *server, struct connection *connection);
void connections_drop_all_but_clients(struct server *server);

/* Sends what has been queued. Returns whether that lost a client, which the core must act on. */
bool connections_flush(struct server *server);
void connections_free(struct server *server, bool all);

/* joining.c: how a connection becomes a client's. After an error it is to be dropped. */
void joining_begin(struct server *server, struct connection *connection,
                   const struct dio_join *join);
int joining_attach(struct server *server, struct connection *connection,
                   const struct dio_attach *attach);
int joining_take_memory(struct server *server, struct connection *connection); /* or -EAGAIN */
int joining_share(struct server *server, struct connection *connection,
                  const struct dio_share *share);
