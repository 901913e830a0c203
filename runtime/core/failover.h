/*
 * How a client finds a server: whom it tries next, after what pause, and when it gives up. The
 * driver keeps the addresses, and reads the contact file anew for each attempt.
 *
 * A round goes through the contact file in order, so the first server that answers is the master,
 * which may suggest another. Rounds that fail are followed by ever longer pauses.
 */
#pragma once

#include "core/base.h"

/* A server, or dartio-copy, has only one receiver to try, and does so this often. */
#define DIO_RECONNECT_NS (100 * DIO_MILLISECOND_NS)

struct dio_failover {
    uint64_t timeout_ns, started_ns; /* for the driver to set; it zeroes the rest */
    uint64_t attempted_ns, pause_ns;
    size_t tried; /* in this round */
    bool has_chosen, round_goes_on;
    bool has_joined; /* ever */
    bool has_suggestion, tries_suggestion;
    bool insists;     /* a suggestion came to nothing, so take whoever answers */
    bool avoids_last; /* the server that was left is tried only in a second round */
};

/* `is_needed` says whether anything waits for a server. An idle client tries less often. */
uint64_t dio_failover_due_ns(const struct dio_failover *failover, bool is_needed);

#define DIO_SUGGESTED_SERVER SIZE_MAX

struct dio_join_target {
    size_t index;  /* in the contact file, or DIO_SUGGESTED_SERVER */
    bool assigned; /* for DIO_JOIN */
};

/* `last` is the index of the server that the client had last, or `address_count` > 0. */
struct dio_join_target dio_failover_choose(struct dio_failover *failover, size_t address_count,
                                           size_t last);

enum dio_join_result {
    DIO_JOINED,
    DIO_JOIN_REDIRECTED, /* the driver has a suggestion */
    DIO_JOIN_FAILED,     /* that may pass */
    DIO_JOIN_REFUSED,    /* somebody must change something first */
};

/* Also for an attempt that got no further than the contact file. Returns whether to give up, which
 * is only before the first join: after that the streams have timeouts of their own. */
bool dio_failover_tried(struct dio_failover *failover, enum dio_join_result result,
                        uint64_t now_ns);

enum dio_departure {
    DIO_LEFT_BY_FAULT,    /* the connection broke */
    DIO_LEFT_BY_CHOICE,   /* on DIO_CLIENT_DISCONNECT ... */
    DIO_LEFT_FOR_ANOTHER, /* ... and if that has an address */
};

void dio_failover_left(struct dio_failover *failover, enum dio_departure why, uint64_t now_ns);
