/*
 * How an intercepted process reaches the write-behind cache of its node's server: by a *page* that
 * both map, a Unix socket, and a ring buffer that the process shares. Both run as one user, and
 * come from one installation.
 */
#pragma once

#include "base/address.h"
#include "core/cache_message.h"

#include <linux/limits.h>
#include <stdatomic.h>

#define DIO_CACHE_PAGE_SUFFIX ".cache"   /* after the path of the contact file */
#define DIO_HIDDEN_PREFIX ".dartio-new-" /* of a new file, until its creation lands */
#define DIO_CACHE_HEARTBEAT_NS (250 * DIO_MILLISECOND_NS)

/* It is a file so that it outlives a killed server, and tells later processes of the loss. */
struct dio_cache_page {
    char version[32];
    char boot_id[40];
    _Atomic uint32_t mode; /* an enum dio_cache_mode */
    uint64_t volume;       /* the same on every node that has this directory */
    uint64_t device;       /* of the directory, on this node */
    bool is_close_to_open; /* the job has other nodes, and they share NFS */
    struct dio_address address;
};

/* Both return NULL with a message. Publishing replaces the file by one with these contents. */
struct dio_cache_page *dio_cache_page_publish(const char *path, struct dio_cache_page contents);
const struct dio_cache_page *dio_cache_page_map(const char *path);

/* Removes the file, unless a successor has replaced it. */
void dio_cache_page_withdraw(const char *path, const struct dio_cache_page *page);

/* The start of a process's buffer. Positions count every byte that has passed through the ring, so
 * the payload at position p lies at DIO_RING_START_BYTES + p % its capacity. */
struct dio_ring_header {
    _Atomic uint64_t landed_position;
    _Atomic uint64_t lag_max_ns; /* from a call to its landing */
};

#define DIO_RING_START_BYTES (4 * DIO_KIB)

enum dio_cache_packet_type {
    DIO_PACKET_REQUEST,
    DIO_PACKET_BUFFER,     /* brings the memory in the place of a file */
    DIO_PACKET_AWAIT_ROOM, /* until `position` has landed */
    DIO_PACKET_HIDING,     /* a new file is about to be made under `name`; it has no answer */
    DIO_PACKET_ANSWER,     /* with DIO_NAME_PRESENT, it brings the file */
};

/* But for a buffer they are O_PATH descriptors, which share no locks with the program's. */
enum dio_cache_descriptor {
    DIO_THE_FILE,
    DIO_THE_DIRECTORY,
    DIO_CACHE_DESCRIPTORS
};

struct dio_cache_packet {
    enum dio_cache_packet_type type;
    int descriptors[DIO_CACHE_DESCRIPTORS]; /* or -1 */
    uint64_t position;
    union {
        struct dio_cache_request request;
        struct dio_cache_answer answer;
    };
    char name[NAME_MAX + 1], new_name[NAME_MAX + 1]; /* in the directory */
};

static inline struct dio_cache_packet dio_cache_packet(enum dio_cache_packet_type type)
{
    return (struct dio_cache_packet){type, {-1, -1}};
}

/* These fail without a message. The sender keeps its descriptors, and the receiver owns copies. */
int dio_cache_send(int socket, const struct dio_cache_packet *packet);
int dio_cache_receive(int socket, struct dio_cache_packet *packet);
void dio_cache_close_descriptors(struct dio_cache_packet *packet);

bool dio_peer_is_same_user(int socket);

/* The path by which a descriptor's file can be opened afresh. /proc/self would be empty once the
 * program's first thread has ended. */
struct dio_descriptor_path {
    char text[40];
};

struct dio_descriptor_path dio_descriptor_path(int fd);
