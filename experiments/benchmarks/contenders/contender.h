/*
 * One application, and many ways to get its checkpoints out. Every contender is timed by the same
 * loop, in application.c. A program is that loop and one file that defines `contenders`.
 *
 * Nothing here returns an error: a failure ends the program with a message.
 */
#pragma once

#include "base/error.h"
#include "core/base.h"

#include <limits.h>
#include <unistd.h>

/* What baselines send, read and write at a time. */
#define BLOCK_BYTES DIO_MIB

/* What libraries that know of arrays call the payload. */
#define VARIABLE "state"

/* In each pass every client puts `steps` files, and then waits until they are delivered. */
struct job {
    const struct contender *contender;
    uint64_t processes, clients, passes, steps;
    uint64_t file_bytes, write_bytes;
    const char *directory; /* where the files end up, or NULL if they are discarded */
    bool unverified;
    bool beside_memcpy, costed, followed;
    uint64_t sweeps, cpu;
    uint64_t idle_ns, server_pid;
};

struct client {
    const struct job *job;
    int link;             /* a socket to the contender's peer */
    uint64_t undelivered; /* files put since the last drain */
    uint64_t
        closing_ns; /* when a followed contender, with the last file copied, began to close it */
    uint64_t received_ns; /* when the peer had it */
    void *state;          /* the contender's own */
};

/* Only `put` is required. Only it and `drain` are timed. */
struct contender {
    const char *name;
    /* The other end, in a process of its own. It serves one client. */
    void (*peer)(const struct job *job, int link);
    void (*join)(struct client *client);
    /* Open, write and close. `bytes` stay as they are until the next drain has returned. A
     * contender that reads fetches the file instead, and checks it. */
    void (*put)(struct client *client, uint64_t file, const uint8_t *bytes);
    void (*drain)(struct client *client);
    void (*leave)(struct client *client);
    /* Reads the job's directory back. */
    void (*verify)(const struct job *job);
};

/* Ends with a nameless entry. */
extern const struct contender contenders[];

static inline uint64_t job_files(const struct job *job)
{
    return job->clients * job->passes * job->steps;
}

#define fail(...) (dio_log(__VA_ARGS__), _exit(1))

/* support.c */

/* For a system call, whose reason is in errno. */
void require(bool succeeded, const char *what);

/* Faulted in, and on huge pages where there are any. */
uint8_t *warm_memory(uint64_t size_bytes);

/* fork(), and the child dies with its parent. */
int fork_dependant(void);

/* Returns when every child has succeeded. */
void await_children(void);

void send_all(int socket, const void *bytes, size_t size);
void receive_all(int socket, void *bytes, size_t size);

/* A peer sends a receipt for each file that it has taken and checked. */
void send_receipt(int link);
void await_receipts(struct client *client);

struct path {
    char text[PATH_MAX];
};

struct path file_path(const struct job *job, uint64_t file, const char *suffix);

/* fields.c */

/* Smooth, and nowhere constant. */
double field_waves(uint64_t cell);

/* The density of a blast wave that runs into gas at rest. */
double field_blast(uint64_t cell);

/* payload.c. No word of a file equals another, or the same word of another file. */

/* From now on the words are this field's values instead. */
void payload_use_field(double (*field)(uint64_t cell));

/* A file as a 3-D array of doubles. */
struct shape {
    uint64_t sizes[3];
};

struct shape payload_shape(const struct job *job);

void payload_fill(uint8_t *bytes, uint64_t file, uint64_t size_bytes);

/* Each file is the one before, shifted. So file 0, filled to payload_span_bytes, holds them all. */
uint64_t payload_start(uint64_t file);
uint64_t payload_span_bytes(const struct job *job);

/* `bytes` should be what `file` has at `offset`. The spot check is quick enough to be timed: it
 * reads the first and the last word of each block. */
void payload_check(const uint8_t *bytes, uint64_t file, uint64_t offset, uint64_t size_bytes);
void payload_spot_check(const uint8_t *bytes, uint64_t file, uint64_t offset, uint64_t size_bytes);

void payload_check_size(const struct job *job, uint64_t file, uint64_t size_bytes);
void payload_verify_files(const struct job *job);
