/*
 * Remote memory access: the only code that calls libfabric.
 *
 * An endpoint and its regions belong to one thread, except for dio_fabric_interrupt. Functions
 * return 0 or a negative errno with a message (see base/error.h).
 */
#pragma once

#include "core/list.h"
#include "core/message.h"

struct dio_fabric;

enum dio_fabric_side {
    DIO_FABRIC_TARGET, /* a client: its memory is read, or pushed to */
    DIO_FABRIC_READER, /* a server */
};

/* `place` says where on this node: see domains.h. */
int dio_fabric_open(const char *provider, const char *place, enum dio_fabric_side side,
                    struct dio_fabric **fabric);

/* Ends every transfer for certain, and closes the regions that are left. */
void dio_fabric_close(struct dio_fabric *fabric);

struct dio_fabric_address dio_fabric_own_address(const struct dio_fabric *fabric);

/* How many clients one reader can serve on this provider. */
uint32_t dio_fabric_peers_max(const char *provider);

/* Whether a reader at `own` could reach `other`, as far as that can be told without trying. Any
 * thread may ask. */
int dio_fabric_check_reach(const char *provider, const struct dio_fabric_address *own,
                           const struct dio_fabric_address *other);

/* Registered memory. The caller owns the struct; zeroed, it is not registered. */
struct dio_region {
    struct dio_list in_fabric;
    struct fid_mr *registration;
    uint64_t address, key; /* how a reader names the first byte */
};

/* On a target the region can be read remotely, and on a reader it serves transfers either way. */
int dio_fabric_register(struct dio_fabric *fabric, const void *memory, size_t size,
                        struct dio_region *region);
/* A target's memory that can be written remotely, and not read. */
int dio_fabric_register_landing(struct dio_fabric *fabric, void *memory, size_t size,
                                struct dio_region *region);
void dio_fabric_deregister(struct dio_region *region);

/*
 * A target. Most providers serve a read only while the target calls them, so between calls of
 * dio_fabric_progress it sleeps on the result, and no longer.
 */
struct dio_fabric_sleep {
    int fd; /* or -1 */
    uint64_t until_ns;
};

/* Some providers serve only a reader that the target has been told of. */
int dio_fabric_expect_reader(struct dio_fabric *fabric, const struct dio_fabric_address *reader);

/* Whether a reader may be connecting, soon after it has been given the target's address. */
bool dio_fabric_takes_connections(const struct dio_fabric *fabric);

/* `busy` says that something has just happened, so more is likely soon. */
struct dio_fabric_sleep dio_fabric_progress(struct dio_fabric *fabric, bool busy);

/* A reader. */

/* The caller owns the struct and sets `address`. It is entered into an endpoint when first read. */
struct dio_fabric_peer {
    struct dio_fabric_address address;
    uint64_t endpoint_serial, handle;
    struct dio_shm_doorbell *doorbell;
};

/* Reads a byte of the peer's and forgets it, if that spares the first real read a connection and
 * the target its allocations. It has no completion. After -EAGAIN, try again. */
int dio_fabric_connect(struct dio_fabric *fabric, struct dio_fabric_peer *peer, uint64_t address,
                       uint64_t key);

/* Only when the peer has no read in flight. */
void dio_fabric_forget(struct dio_fabric *fabric, struct dio_fabric_peer *peer);

/* Must stay in place until it completes or the endpoint closes. */
struct dio_fabric_transfer {
    void *provider_scratch[8]; /* struct fi_context2 */
    struct dio_fabric_peer *peer;
    struct dio_region *region; /* holds `local` */
    void *local;
    uint64_t address, key, length;
    bool push; /* write to the peer, and complete only once the bytes are in its memory */
    int error; /* on completion */
};

/* -EAGAIN is an ordinary result: wait for completions, and try again. After -EXFULL only a new
 * endpoint can read this peer. */
int dio_fabric_start_transfer(struct dio_fabric *fabric, struct dio_fabric_transfer *transfer);

/* Returns the next completed read, or NULL if there is none within `timeout_ms` or sooner. A dead
 * peer's read may never complete, or may claim success: only the checksum proves a block. */
struct dio_fabric_transfer *dio_fabric_complete(struct dio_fabric *fabric, int timeout_ms);

/* Cuts dio_fabric_complete's wait short, from any thread. It can be missed, so the wait must be
 * short anyway. */
void dio_fabric_interrupt(struct dio_fabric *fabric);
