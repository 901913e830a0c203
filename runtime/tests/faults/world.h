/*
 * The core's third driver: clients, servers and destinations in one thread, over a network and a
 * disk that fail as a seed dictates. Blocks are a few bytes, so that thousands of runs take
 * seconds.
 *
 * Each part moves one small step at a time, in random order, so a fault can land between any two.
 */
#pragma once

#include "core/client.h"
#include "core/destination.h"
#include "core/election.h"
#include "core/failover.h"
#include "core/server.h"

enum {
    BLOCK_BYTES = 16,
    FILE_BYTES = 160,
    BUFFER_BYTES_MAX = 120,
    CLIENTS_MAX = 3,
    SERVERS_MAX = 3,
    SLOTS_MAX = 8,
    THREADS = 3, /* of an application, each with one stream open */
    NAMES = 2,   /* of an application; it writes them again and again */
    STREAMS_MAX = 12,
    LOANS_MAX = 256,
    READERS = 2, /* further threads of an application */
    READS_MAX = 4,
    LANDING_BYTES = 8192, /* more of the landing area than those reads can reach */
};

#define TIMEOUT_NS (8 * DIO_SECOND_NS)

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
    char text[80];
    uint8_t payload[BLOCK_BYTES];
};

struct pipe {
    struct packet *first, *last;
};

struct packet *pipe_push(struct pipe *pipe, const struct dio_message *message);
bool pipe_pop(struct pipe *pipe, struct packet *packet);
void trace_message(const char *hearer, const struct dio_message *message);
void pipe_clear(struct pipe *pipe);
uint64_t checksum(const uint8_t *bytes, size_t size);

/* Either end learns that the other has gone only after reading what is in its pipe. */
struct connection {
    struct connection *next;
    struct pipe down, up;
    struct application *application;
    struct staging *staging;
    struct dio_peer *peer;
    bool client_end, server_end, broken;
};

struct uplink {
    struct uplink *next;
    struct pipe unsent, down, up;
    struct storage *storage;
    struct dio_link link;
    struct dio_task task;
    struct packet packet; /* that the task is for */
    bool task_ran;
    bool claims[CLIENTS_MAX];
    bool server_end, storage_end, broken;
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
    int name;
    struct contents contents;
    uint64_t append_offset;
    struct contents unwritten;
    uint64_t offset, done; /* of the write in progress */
    struct dio_span span;
    bool copying, waiting;
};

struct reader {
    struct dio_read read;
    int owner, name; /* of the file */
    char path[8];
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
    int index;
    struct life life;
    struct dio_client *core;
    struct dio_client_config config;
    struct connection *connection;
    struct dio_failover failover;
    struct staging *joined, *suggested;
    uint8_t buffer[BUFFER_BYTES_MAX];
    struct loan loans[LOANS_MAX];
    uint64_t loan_count, streams_to_open;
    struct thread threads[THREADS];
    struct reader readers[READERS];
    uint64_t reads_to_start;
    struct place places[DIO_FETCH_WINDOW];
    uint8_t landing[LANDING_BYTES];
};

void application_start(struct application *application, int index);
bool application_step(struct application *application);
bool application_is_done(const struct application *application);
void application_kill(struct application *application);

/* reader.c */

bool readers_step(struct application *application);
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
    struct storage *storage;
    struct uplink *uplink;
    uint8_t slots[SLOTS_MAX][BLOCK_BYTES];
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

/* storage.c: a destination. */

struct storage {
    struct life *life; /* its server's, or the receiver's */
    struct dio_destination *core;
    struct dio_job job;
    struct dio_file *job_cursor;
    int job_phase;
    bool in_job;
};

bool storage_step(struct storage *storage);
void storage_kill(struct storage *storage);

/* disk.c: one directory that all destinations share. Only what was synced outlives the power. */

struct inode {
    struct contents cached, durable;
};

struct path {
    struct dio_stream_id stream; /* of a partial file */
    char name[8];                /* of a final one */
};

struct log_record {
    struct dio_stream_id stream;
    bool renamed; /* otherwise sealed */
    char name[8];
    struct inode *inode;
};

void disk_format(void);
struct inode *disk_new_inode(void);
struct inode *disk_find(struct path path, bool durably);
void disk_link(struct path path, struct inode *inode); /* NULL unlinks */
bool disk_rename(struct path from, struct path to);
void disk_sync_directory(void);
size_t disk_partial_count(void);
void disk_log(struct log_record record, bool sync);
const struct log_record *disk_log_entry(size_t index);
uint32_t *disk_fence(struct dio_stream_id stream);
void disk_lose_power(void);

/* checker.c: knows what applications did and what is on the disk, and nothing of the protocol. */

void checker_reset(void);
void checker_closed(const struct application *application, uint64_t ticket, int name,
                    const struct contents *contents);
void checker_finished(const struct application *application, const struct dio_outcome *outcome);
void checker_read_started(const struct application *application, struct reader *reader);
void checker_read_finished(const struct reader *reader);
void checker_inspect_disk(void);
void checker_conclude(void);
struct path final_path(int application, int name);

/* world.c */

struct tally {
    uint64_t committed, failed, timed_out, faults, takeovers, replays, fenced, reopens;
    uint64_t reads, stale_fetches, damaged_pushes, claims, redirects, failovers, successions;
};

struct world {
    uint64_t seed, random_state, now_ns;
    uint64_t returned_ns; /* when a call last came to an end, or a fault excused a new wait */
    struct dio_server_config server_config;
    size_t client_count, server_count;
    bool has_receiver;
    struct application applications[CLIENTS_MAX];
    struct staging stagings[SERVERS_MAX];
    struct storage storages[SERVERS_MAX];
    struct staging *contact[SERVERS_MAX];
    size_t contact_count;
    struct life receiver;
    struct connection *connections;
    struct uplink *uplinks;

    /* Small faults that wait for their next occasion. */
    int corruptions, failed_pulls, stalled_pulls, failed_syncs;
    bool sync_failed, storage_crashed, long_outage, blackout;
};

extern struct world world;
extern struct tally tally;

uint64_t random_below(uint64_t limit);
bool one_in(uint64_t n);
bool take_fault(int *pending);
bool is_awake(const struct life *life);
void world_run(uint64_t seed);

/* A line of the transcript, which a run of one seed prints. */
extern bool tracing;
void trace(const char *where, const char *what, struct dio_stream_id stream, int64_t detail);

/* Prints the seed and exits. */
_Noreturn void violation(const char *what);

static inline void require(bool condition, const char *what)
{
    if (!condition)
        violation(what);
}
