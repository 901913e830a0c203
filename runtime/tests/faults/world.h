/*
 * The core's third driver: clients, servers and the whole store in one thread, over a network and a
 * disk that fail as a seed dictates. Blocks are a few bytes, so that hundreds of runs take a
 * second.
 *
 * Each part moves one small step at a time, in random order, so a fault can land between any two.
 */
#pragma once

#include "base/checksum.h"
#include "core/client.h"
#include "core/election.h"
#include "core/failover.h"
#include "core/server.h"
#include "disk.h"
#include "store/store.h"
#include "store/survey.h"

enum {
    BLOCK_BYTES = 16,
    FILE_BYTES = 160,
    BUFFER_BYTES_MAX = 120,
    BOUNCE_BYTES = 40,
    RANKS_MAX = DIO_SMALL_STEP_WRITERS + 2, /* so that some steps get a completion record */
    CLIENTS_MAX = 128,                      /* that one run starts */
    FOLLOWER = RANKS_MAX + 1,               /* after an auditor, or a rival run */
    APPLICATIONS,
    SERVERS_MAX = 3,
    SLOTS_MAX = 8,
    THREADS = 3, /* of an application, each with one stream open */
    LOANS_MAX = 256,
    READERS = 2,          /* further threads of an application */
    LANDING_BYTES = 8192, /* more of the landing area than their reads can reach */
};

#define FIRST_SERIAL (UINT64_MAX - 2) /* of a client's streams, so that they wrap */

struct contents {
    uint8_t bytes[FILE_BYTES];
    uint64_t size;
};

/* network.c: ordered pipes that can be cut. */

struct packet {
    struct packet *next;
    struct dio_message message;
    struct dio_slot_ref slot;
    bool fills_slot; /* it answers a fetch of bytes */
    char text[160];
    uint8_t payload[BLOCK_BYTES];
};

struct pipe {
    struct packet *first, *last;
};

struct packet *pipe_push(struct pipe *pipe, const struct dio_message *message);
bool pipe_pop(struct pipe *pipe, struct packet *packet);
void trace_message(const char *hearer, const struct dio_message *message);
void pipe_clear(struct pipe *pipe);

/* A client's. With a local server it outlives the client. */
struct memory {
    struct memory *next;
    uint8_t bytes[BUFFER_BYTES_MAX + BOUNCE_BYTES];
    uint64_t log[4096];
    uint32_t rank, shares;
    bool is_orphaned;
};

/* Either end learns that the other has gone only after reading what is in its pipe. */
struct connection {
    struct connection *next;
    struct pipe down, up;
    struct application *application;
    struct staging *staging;
    struct dio_peer *peer;
    struct memory *memory;
    uint32_t token;
    bool client_end, server_end, broken;
    bool has_died, is_absent, has_surrogate;
};

static inline struct dio_bequest bequest_of(const struct connection *connection)
{
    struct memory *memory = connection->memory;
    return (struct dio_bequest){
        {memory->log, sizeof memory->log}, connection->token, sizeof memory->bytes};
}

struct uplink {
    struct uplink *next;
    struct pipe unsent, down, up;
    struct daemon *daemon;
    struct dio_store_link link;
    struct task *thread; /* that serves it */
    struct dio_message heartbeat;
    bool claims[CLIENTS_MAX];
    bool server_end, daemon_end, broken;
};

/* When a process is down or stopped. */
struct life {
    bool running;
    uint64_t resumes_ns;
};

/* application.c */

struct loan {
    uint8_t bytes[3 * BLOCK_BYTES];
    bool returned, reused;
    uint64_t ticket;
};

struct thread {
    struct dio_client_stream *stream;
    size_t file; /* the program's number for it */
    uint64_t size_min;
    struct contents contents;
    uint64_t append_offset;
    struct contents unwritten;
    uint64_t offset, done; /* of the write in progress */
    struct dio_span span;
    uint64_t extent_start; /* in the buffer */
    bool copying, waiting;
};

struct reader {
    struct dio_read read;
    char path[24], reason[160];
    uint64_t started_ns;
    size_t file;           /* the program's number for it */
    size_t versions_known; /* it must find the last of these that commits, or a later one */
    uint8_t bytes[FILE_BYTES];
    struct dio_landed landed;
    bool reading, copying;
};

/* A part of the landing area that the present server has been given. It is free without a length.
 */
struct place {
    struct dio_stream_id fetch;
    uint64_t start, length;
};

struct application {
    char name[12];
    struct life life;
    struct dio_client *core;
    struct dio_client_config config;
    struct connection *connection;
    struct dio_failover failover;
    struct staging *joined, *suggested;
    struct memory *memory;
    struct loan loans[LOANS_MAX];
    uint64_t loan_count;
    struct thread threads[THREADS];
    struct reader readers[READERS];
    struct place places[DIO_FETCH_WINDOW];
    uint8_t landing[LANDING_BYTES];
};

/* `identity` has the run, the rank and the number of ranks. */
void application_start(struct application *application, struct dio_client_config identity);
bool application_step(struct application *application);
void application_kill(struct application *application);

/* writer.c */

void writer_open(struct application *application, struct thread *thread, const char *name);
bool writer_step(struct application *application, struct thread *thread);

/* reader.c */

void reader_start(struct application *application, struct reader *reader, struct dio_read read);
bool reader_step(struct application *application, struct reader *reader);

/* Whether a finished read is what a file with these contents would give. */
bool read_gave(const struct reader *reader, const struct contents *contents);
bool readers_are_idle(const struct application *application);
void readers_kill(struct application *application);
void landing_offer(struct application *application, const struct dio_message *fetch);
void landing_withdraw(struct application *application, struct dio_stream_id fetch);
uint8_t *landing_place(struct application *application, const struct dio_message *push);

/* staging.c */

struct pull {
    bool in_flight, is_push;
    struct dio_slot_ref slot;
    struct connection *connection;
    struct dio_message message;
    uint64_t lands_ns;
};

struct staging {
    struct life life;
    struct dio_server *core;
    struct daemon *daemon;
    struct uplink *uplink;
    uint8_t slots[SLOTS_MAX][BLOCK_BYTES];
    const uint8_t *in_place[SLOTS_MAX];
    bool sending[SLOTS_MAX]; /* or loading */
    struct pull pulls[SLOTS_MAX];
    struct dio_slot_ref last_pulled;
    bool reopening, draining;
    uint64_t reconnect_ns;
    struct dio_election election;
    struct staging *master; /* while it follows one */
};

bool staging_step(struct staging *staging);
void staging_kill(struct staging *staging);

/* group.c: the contact file, and each server's search for the master. */

void contact_add(struct staging *staging);
void contact_remove(const struct staging *staging);
size_t contact_find(const struct staging *staging);
bool staging_answers(const struct staging *staging);
void election_step(struct staging *staging);

/* Where the server sends a client that has not been assigned to it. */
struct staging *group_assign(struct staging *staging);
void group_conclude(void);

/* daemon.c: the store, in a receiver or in a server. */

struct daemon {
    struct life *life; /* its server's, or the receiver's */
    struct process process;
    struct dio_store *store; /* once it is open */
    bool has_started, is_closing;
};

bool daemon_step(struct daemon *daemon);
bool daemon_answers(const struct daemon *daemon);

/* After either it starts again, on any node. */
void daemon_close(struct daemon *daemon);
void daemon_kill(struct daemon *daemon);

/* What the applications do, together with the checks that go with it. These know what applications
 * did and what is on the disk, and nothing of the protocol. */

struct program {
    uint64_t writes_per_stream, streams_per_abort; /* on average */

    void (*start)(void);
    bool (*step)(void); /* starts and ends applications; false once all have done their work */
    void (*crash)(struct application *application);

    /* When the faults are over, fresh applications find out what has been kept. */
    void (*start_audit)(void);
    void (*conclude)(void);

    bool (*step_application)(struct application *application);
    void (*closed)(struct application *application, const struct thread *thread, uint64_t ticket);
    void (*committed)(struct application *application, const struct dio_outcome *outcome);
    void (*outlived)(uint32_t rank); /* a local server has done all it will for a dead client */
    void (*answered)(struct application *application, struct reader *reader);
    void (*inspect_disk)(void);
};

extern const struct program plain_files; /* files.c */
extern const struct program checkpoints; /* runs.c */

/* checker.c: what holds for every program. */

bool holds(const struct image *image, const struct contents *contents);
void checker_stream_failed(const struct application *application,
                           const struct dio_outcome *outcome);

/* Whether a fault accounts for the read's failure. */
bool checker_excuses(const struct reader *reader);
bool checker_excuses_loss(void); /* of a dead client's stream, whatever the reason */
void checker_inspect_servers(void);

/* When every daemon has closed its store. */
void checker_inspect_remains(void);

/* faults.c */

void fault_strike(void);
void fault_ambush(struct daemon *daemon);
void fault_note_outage(uint64_t duration_ns);
void fault_black_out(void);

/* world.c */

struct tally {
    uint64_t committed, failed, timed_out, faults, takeovers, replays, fenced, reopens;
    uint64_t reads, stale_fetches, damaged_pushes, claims, redirects, failovers, successions;
    uint64_t steps, restarts, restarts_in_flux, steps_pruned, parts_set_aside, runs_gone_back;
    uint64_t steps_followed, steps_followed_held, misses, runs_seen_to_end, runs_seen_to_die;
    uint64_t surrogates, versions_outliving;
    uint64_t rivals_refused, relaunches_delayed, completion_records, compactions;

    /* Cases that are excused. */
    uint64_t disagreements, rivals_admitted, runs_lost, relaunches_refused, partials_left,
        scraps_left, restarts_failed, false_deaths;
};

struct world {
    const struct program *program;
    uint64_t timeout_ns;
    uint64_t returned_ns; /* when a call last came to an end, or a fault excused a new wait */
    uint64_t moved_ns;
    uint64_t lease_lost_ns; /* when a daemon last ended, or was stopped for longer than its lease */
    uint64_t hung_up_ns;    /* when a client last left its server */
    uint64_t calm_ns;       /* when the last fault was over, or will be */
    uint64_t outage_began_ns, longest_outage_ns;
    uint64_t clients_started;
    struct dio_server_config server_config;
    struct dio_store_config store_config;
    size_t server_count, daemon_count, node_count;
    bool has_receiver, is_local;
    struct application applications[APPLICATIONS];
    struct staging stagings[SERVERS_MAX];
    struct daemon daemons[SERVERS_MAX];
    struct node nodes[NODES_MAX];
    struct staging *contact[SERVERS_MAX];
    size_t contact_count;
    struct life receiver;
    struct connection *connections;
    struct uplink *uplinks;
    struct memory *memories;

    /* Small faults that wait for their next occasion. */
    int corruptions, failed_pulls, stalled_pulls;
    bool blackout, has_lost_power, has_lost_daemon, has_outlasted_lease, may_lose_run, is_at_peace;
};

extern struct world world;
extern struct tally tally;

bool is_awake(const struct life *life);
struct dio_throttle random_throttle(void);
void node_boot(struct node *node);
void world_run(uint64_t seed);
