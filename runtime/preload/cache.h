/* The process's side of the write-behind cache. All but the first two are for use inside. */
#pragma once

#include "preload/connection.h"
#include "preload/scope.h"

#include <sys/uio.h>

extern const _Atomic uint32_t *cache_mode;

/* Whether changes may be pending anywhere in the job. If not, the file system tells the truth. */
static inline bool cache_is_busy(void)
{
    uint32_t mode = atomic_load_explicit(cache_mode, memory_order_acquire);
    return mode == DIO_CACHE_BUSY || mode == DIO_CACHE_FAILED;
}

bool cache_is_close_to_open(void);

void cache_attach(void);
void cache_forget_after_fork(void);

/* What a call acts on. */
struct target {
    enum role role;
    int fd;           /* the program's or a handle, or -1 if there is no such file */
    const char *path; /* or NULL */
    struct identity identity;
};

/* A file that is being written may have a name outside DIR too: by a rename, a link or a mount. */
bool may_be_cached(const struct target *target);

struct dio_key key_of_file(struct identity identity);
struct dio_key key_of_name(struct identity directory, const char *leaf);

/* Questions. With no server to ask, the answer is that nothing is pending, or else an error. */

/* A connection that holds a claim, or none. */
struct claim {
    struct connection connection;
};

/* With DIO_NAME_PRESENT, `*file` is a handle on it. `claim` is for DIO_CLAIM. */
struct dio_cache_answer cache_ask_name(struct dio_cache_request request,
                                       const struct target *target, struct claim *claim, int *file);
void cache_release(struct claim *claim);

struct dio_cache_answer cache_ask(struct dio_cache_request request, const struct target *target);

/* On NFS a node learns of another's writes only when it opens or locks the file, and keeps what it
 * has learnt. So there, this first waits until other nodes' changes to the file have landed. */
int cache_measure(const struct target *target, struct dio_file_view *view);

/* These return 0, or the negative errno of a change that has failed: of any, or of one to that
 * file. A `target` may be NULL. */
int cache_await_all(const struct target *target);
int cache_pin(const struct target *target);

/* Gives up all of this process's pins, if it has any. */
void cache_unpin_unless(bool (*are_needed)(void));

/* Changes. Each returns 0 if the cache has taken it, or a negative errno. Or else it returns PASS
 * and why: all earlier changes have then landed, and the caller is to make this one itself. */

/* Why this process can defer nothing just now, or NULL. */
const char *cache_refusal(void);
void cache_refuse_from_now_on(const char *reason);

/* `file` is any descriptor of the request's file, or -1. */
int cache_defer(struct dio_cache_packet *packet, int file, const char **reason);

/* Before making the hidden file of that creation, so that the server removes it if this process
 * dies before it has deferred the change. */
void cache_announce_hiding(struct dio_cache_packet creation);

struct payload {
    const struct iovec *parts; /* the first is used from `skip_bytes` on */
    size_t skip_bytes;
    uint64_t size_bytes;
    uint64_t offset;  /* for an append, this is set */
    uint64_t wait_ns; /* for room */
};

/* Takes as much as it can, and advances the payload past that. There must be no refusal, and an
 * append must fit the buffer. */
int cache_defer_write(enum dio_request_kind kind, const struct target *target,
                      struct payload *payload, const char **reason);

/* Whether it is one of the library's sockets. For use outside too. */
bool cache_owns(int fd);

/* At the end of the process. */
bool cache_has_deferred(void);
uint64_t cache_lag_max_ns(void);
