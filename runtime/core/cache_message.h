/*
 * What intercepted processes, their nodes' servers and the job's sequencer say to each other.
 * docs/internals/interception.md has the protocol.
 *
 * A *change* is a call that has returned to the program, and that a server has yet to *land* on the
 * file system. Until then it is *pending*. A *caller* is one connection from a process. It has one
 * request out at a time, and its changes land in the order in which it made them.
 */
#pragma once

#include "core/base.h"

/* A file or a name, the same on every node of the job. Zeroed, it is none. Names in one directory
 * have the same `high`, and no name's `low` is 0. */
struct dio_key {
    uint64_t high, low;
};

static inline bool dio_is_key(struct dio_key key)
{
    return (key.high | key.low) != 0;
}

enum dio_request_kind {
    /* Changes to a `file`. */
    DIO_WRITE,
    DIO_APPEND,   /* its answer has the offset */
    DIO_TRUNCATE, /* to `offset` */
    DIO_SYNC,

    /* Changes of names, within one directory. */
    DIO_CREATE, /* `file`, which has a hidden name so far, gets `new_name` */
    DIO_RENAME,
    DIO_UNLINK,

    /* Questions, which are answered with what is pending. */
    DIO_LOOK_UP, /* of `name`; it waits if the file that will have the name is on another node */
    DIO_CLAIM,   /* the same, and nobody else gets `name` or `new_name` until the release */
    DIO_MEASURE, /* of `file` */

    /* Waits for the changes that are pending now. */
    DIO_AWAIT_RANGE, /* those to a range of `file`; it measures the file first */
    DIO_AWAIT_NAMES, /* those in the directory of `name` */
    DIO_AWAIT_ALL,
    DIO_PIN, /* those to `file`, which is mapped, and so takes no more until the release */

    DIO_RELEASE, /* of the caller's claims and pins; it has no answer */
    DIO_REQUEST_KINDS
};

static inline bool dio_is_change(enum dio_request_kind kind)
{
    return kind <= DIO_UNLINK;
}

static inline bool dio_changes_contents(enum dio_request_kind kind)
{
    return kind <= DIO_TRUNCATE;
}

static inline bool dio_is_write(enum dio_request_kind kind)
{
    return kind == DIO_WRITE || kind == DIO_APPEND;
}

struct dio_cache_request {
    uint8_t kind;
    bool has_real_size; /* an append's `offset` is the size that the file system gives */
    struct dio_key file;
    struct dio_key name, new_name;
    struct dio_key removed; /* the file that loses its only name */
    uint64_t offset, size_bytes;
    uint64_t time_ns; /* what the file system would have stamped the file with */

    /* If the call began by a question: that answer's `changes_so_far`, plus 1. Whatever came later
     * ran beside the call, and need not land before it. */
    uint64_t begun_before;
};

enum dio_cache_outcome {
    DIO_DONE,
    DIO_CLAIMED_BY_ANOTHER, /* and released since; ask again */
    DIO_NEEDS_REAL_SIZE,    /* for an append */

    /* The change was not taken, and all earlier ones have landed. The caller makes it itself. */
    DIO_FILE_IS_PINNED,
    DIO_CACHE_IS_CLOSING,

    /* From the caller's own server. */
    DIO_NEEDS_DESCRIPTOR, /* of `file` */
    DIO_STILL_WAITING,    /* a heartbeat; the answer is yet to come */
    DIO_CACHE_OUTCOMES
};

enum dio_name_state {
    DIO_NAME_UNCHANGED, /* the file system knows best */
    DIO_NAME_ABSENT,
    DIO_NAME_PRESENT,
};

/* What pending changes make of a file. */
struct dio_file_view {
    uint64_t size_bytes;
    uint64_t modified_ns; /* 0 if its contents are as on the file system */
    uint64_t grows_since; /* stays the same while changes are pending and no truncation is added */
    bool is_truncated;    /* else its size is `size_bytes` or the real one, whichever is more */
    bool is_removed;
    bool is_elsewhere; /* another node may have some of the changes to its contents */
    bool is_damaged;   /* a change to it has failed, or was dropped after another did */
};

struct dio_cache_answer {
    uint8_t outcome;
    uint8_t name_state;
    bool is_idle;    /* no change is pending anywhere */
    bool has_waited; /* for changes to land */
    uint16_t error;  /* the errno of the job's first failed change; none is taken after that */
    uint64_t changes_so_far;
    uint64_t offset;     /* of an append */
    struct dio_key file; /* with DIO_NAME_PRESENT */
    struct dio_file_view view;
};

enum dio_cache_mode {
    DIO_CACHE_BUSY, /* changes may be pending, or lost: every call that they could affect asks */
    DIO_CACHE_IDLE,
    DIO_CACHE_CLOSED, /* for good, and every change has landed */
    DIO_CACHE_FAILED, /* for good, and some have not */
    DIO_CACHE_MODES
};

enum dio_cache_topic {
    /* From a node to the sequencer. */
    DIO_CACHE_REQUEST,
    DIO_CACHE_LANDED,      /* `error` is 0 if they did */
    DIO_CACHE_LATE_ERROR,  /* a sync of `request.file` failed after its changes had landed */
    DIO_CACHE_CALLER_GONE, /* with no request out; its changes still land */
    DIO_CACHE_BUSY_SHOWN,  /* the node's processes now know */
    DIO_CACHE_DRAIN,

    /* From the sequencer. */
    DIO_CACHE_ANSWER,
    DIO_CACHE_LAND,  /* the caller's next `count` changes in one call; with `error`, drop them */
    DIO_CACHE_STAMP, /* give `request.file` that request's time; answered like a landing */
    DIO_CACHE_MODE,
    DIO_CACHE_TOPICS
};

enum {
    DIO_LANDING_CHANGES_MAX = 1024
};

struct dio_cache_message {
    uint8_t topic, mode;
    uint16_t error;
    uint32_t count;
    uint64_t caller; /* its number on its node */
    union {
        struct dio_cache_request request;
        struct dio_cache_answer answer;
    };
};
