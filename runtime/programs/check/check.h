/*
 * --check, for both daemons: what this node offers, and whether a transfer works. Each function
 * tries one thing for real where it can, and prints a line that says what it found or what to fix.
 */
#pragma once

#include "fabric/domains.h"
#include "net/link_options.h"
#include "net/socket.h"

#define CHECK_TIMEOUT_NS (10 * DIO_SECOND_NS)
#define CHECK_PAIR_TIMEOUT_NS (60 * DIO_SECOND_NS) /* time to type it in a second terminal */
#define CHECK_PAIR_HELP "for --check on two nodes at once: test the file system between them"

struct check {
    uint64_t timeout_ns; /* for each transfer, and each wait for the other node */
    bool is_paired;      /* the same command runs on another node */
    int signal_fd;
    unsigned problems;
};

enum verdict {
    CHECK_OK,
    CHECK_NOTE, /* it works, and may not be what was meant */
    CHECK_FIX,
};

/* check.c */

/* Exits with a message unless --pair makes sense, or was not given. */
void check_validate_pair(bool pair, bool check, bool has_directory);

struct check check_begin(uint64_t timeout_ns, bool is_paired);
void check_say(struct check *check, enum verdict verdict, const char *topic, const char *format,
               ...) __attribute__((format(printf, 4, 5)));

/* Signals wait until they are asked for, so that a transfer can clean up. */
bool check_is_interrupted(const struct check *check);

/* With bytes that differ from place to place, so that a read of the wrong ones shows. */
void check_fill(uint8_t *payload, uint64_t size_bytes);

/* Returns the exit status. */
int check_end(const struct check *check);

/* node.c */

/* How many `peers` the limit on descriptors allows, and how many it must. */
void check_descriptors(struct check *check, const char *peers, uint64_t allowed, uint64_t wanted);
void check_memory(struct check *check, bool uses_shm);
uint64_t check_free_bytes(const char *directory);
bool check_is_loopback(const char *address);

/* Returns whether a daemon could listen there. */
bool check_listen(struct check *check, const struct dio_endpoint_name *name);

/* directories.c */

/* Either may be NULL. */
void check_directories(struct check *check, const char *destination, const char *contact_path);

/* coherence.c: these meet the other node's check in a directory that exists. */

void check_destination_between_nodes(struct check *check, const char *directory);
void check_contact_between_nodes(struct check *check, const char *directory);

/* providers.c */

/* Returns whether there is a libfabric. */
bool check_providers(struct check *check, bool needs_libfabric);

/* Opens both kinds of endpoint, registers a pool as a server would, and reads one block. */
void check_read_here(struct check *check, const char *provider, const char *place, uint64_t buffers,
                     uint64_t block_bytes);

/* transfer.c: these send a stream to running daemons, wait until it is synced, and abort it. That
 * nobody is running is a problem only if `expected`. */

void check_servers(struct check *check, const char *contact_path, struct dio_fabric_wish wish,
                   bool expected);
void check_receiver(struct check *check, const char *contact_path,
                    const struct dio_link_options *link, bool expected);
