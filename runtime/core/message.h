/*
 * What clients, servers and destinations say to each other. See docs/internals/protocol.md.
 *
 * A stream is a sequence of bytes in the order they were written, cut into extents that each land
 * at some offset of the file. A *position* counts bytes along that sequence, as TCP's sequence
 * number does, so it does not depend on the block size, and acknowledgements are cumulative.
 */
#pragma once

#include "core/cache_message.h"
#include "core/limits.h"

enum {
    DIO_NONCE_BYTES = 16,
    DIO_PROOF_BYTES = 32,
    DIO_FABRIC_ADDRESS_MAX_BYTES = 128,
    DIO_QUERY_BYTES = 96,
};

/* 128 random bits name a stream. Each attempt to deliver it has a higher epoch than the last. */
struct dio_stream_id {
    uint64_t client, serial;
    uint32_t epoch;
};

static inline bool dio_same_stream(struct dio_stream_id a, struct dio_stream_id b)
{
    return a.client == b.client && a.serial == b.serial;
}

static inline struct dio_stream_id dio_in_epoch(struct dio_stream_id id, uint32_t epoch)
{
    id.epoch = epoch;
    return id;
}

/* The numbers are on the wire: append only. */
enum dio_message_type {
    /* Admission, on every connection. */
    DIO_CHALLENGE = 1,
    DIO_PROOF,
    DIO_ADMITTED,
    DIO_REFUSED, /* failure; text: why */

    /* A client finds its server. */
    DIO_JOIN,     /* later too, from a client that starts afresh without leaving */
    DIO_REDIRECT, /* text: the address to join instead */
    DIO_WELCOME,  /* text: the fabric provider */
    DIO_ATTACH,
    DIO_ATTACHED,

    /* Downstream: from client to server, and from server to destination. */
    DIO_OPEN,   /* text: the name */
    DIO_EXTENT, /* a client's request to send; on the uplink the payload follows it */
    DIO_COMMIT, /* text: the final name */
    DIO_ABORT,
    DIO_DETACH, /* the client is gone for now: keep its partial file for a while */

    /* Upstream. */
    DIO_ACK,
    DIO_REWIND,    /* failure; start a new epoch and send again what is not durable */
    DIO_RESULT,    /* failure, with error 0 for a commit; text: why */
    DIO_HEARTBEAT, /* text: the destination; a client sends one back when asked */
    DIO_LEAVE,     /* text: the address to go to, if any */

    /* Between cooperating servers, and for operators. */
    DIO_REPORT, /* text: the reporting server's address */
    DIO_SHED,   /* text: where the clients should go */
    DIO_QUERY,
    DIO_STATUS,   /* text: the destination */
    DIO_THROTTLE, /* answered by a status */

    DIO_PHASE, /* from a client that has something to be pulled */

    /* Reading back. `stream` names the request. */
    DIO_FETCH,   /* text: a name or a series */
    DIO_FETCHED, /* text: why it failed; on the uplink `length` bytes follow it */

    /* From a server to its destination, and from --set to a server. */
    DIO_OPERATORS, /* text: the chain */
    DIO_VERDICT,   /* text: what is wrong with it */

    /* On each TCP stream of a link to a receiver. */
    DIO_LINK,   /* hello, and its answer */
    DIO_PERMIT, /* if there are several: the place of the next message among all of the link's */

    /* Between a sender and each relay on its way. */
    DIO_RELAY,   /* text: the address to connect to */
    DIO_RELAYED, /* failure, with error 0 if only that connection's bytes follow; text: why */

    DIO_SHARE, /* in place of DIO_ATTACH, from a client that has passed its memory */
    DIO_CACHE, /* between the servers of an intercepted job and its sequencer */

    DIO_MESSAGE_TYPES_END,
};

enum dio_ack_mode {
    DIO_ACK_DURABLE,
    DIO_ACK_STAGED,
};

struct dio_admission {
    uint32_t magic, version;
    uint64_t identity; /* of the contact file: tells a stale address from a wrong secret */
    uint8_t nonce[DIO_NONCE_BYTES];
    uint8_t proof[DIO_PROOF_BYTES];
};

/* The numbers are on the wire. */
enum dio_privacy {
    DIO_PRIVACY_EITHER, /* on loopback, with neither flag */
    DIO_PRIVACY_TLS,
    DIO_PRIVACY_PLAINTEXT,
};

struct dio_hello {
    uint64_t link;       /* random, and the same on all of its streams */
    uint64_t timeout_ns; /* how long one of several streams may be silent */
    uint32_t streams, index;
    uint8_t privacy;
    bool remote; /* the other end is not on loopback, or relays are on the way */
    uint8_t proof[DIO_PROOF_BYTES];
};

struct dio_join {
    uint64_t timeout_ns;
    uint32_t rank;
    uint8_t ack_mode;
    bool assigned; /* sent here by the group: do not redirect again */
};

struct dio_fabric_address {
    uint32_t length;
    uint8_t bytes[DIO_FABRIC_ADDRESS_MAX_BYTES];
};

struct dio_welcome {
    uint32_t block_bytes;
    struct dio_fabric_address address; /* some fabrics serve only readers they know */
};

struct dio_attach {
    struct dio_fabric_address endpoint;
    uint64_t address, key; /* of a byte that may be read at any time */
};

/* Where the intent log lies in that memory: see client_in_place.h. */
struct dio_share {
    uint64_t log_start, log_bytes;
    uint32_t token;
};

struct dio_timestamp {
    uint64_t seconds; /* since 1970, in two's complement */
    uint32_t nanoseconds;
};

/* What a file keeps of its source. Zeroed, it leaves everything to the destination. */
struct dio_metadata {
    bool has_mode, has_times;
    uint16_t mode;
    uint64_t group_tag; /* of the group that the mode was meant for */
    struct dio_timestamp accessed, modified;
};

#define DIO_MODE_BITS 01777 /* never set-user-id or set-group-id */

/* What a part's client knew of its earlier parts in the series when it opened this one. An *end* is
 * a step's number plus one, so that 0 stands for no step. */
struct dio_lineage {
    uint64_t previous_end; /* of the highest below this one that was not aborted */
    uint64_t settled_end;  /* all before this had their results */
};

/* Whose part of a step a stream is. */
struct dio_writer {
    uint64_t run;
    uint32_t rank, writers; /* no writers: the file is no part of a step, whatever its name */

    /* A copy of a part keeps its run's place among the runs of the series. Any other part gets
     * that from the destination. */
    bool is_copy;
    uint64_t run_order;

    struct dio_lineage lineage;
};

/* The rank of a plain stream. A plain copy has rank 0 instead: it may once have been a part. */
#define DIO_NO_RANK UINT32_MAX

struct dio_open {
    uint64_t position;      /* where this epoch starts */
    uint64_t keep_ns;       /* how long to keep the partial file without a client */
    uint32_t partial_epoch; /* whose partial file holds everything before `position` */
    uint32_t block_bytes;
    bool may_have_committed; /* in an earlier epoch */
    bool data_lost; /* released bytes never became durable: only an earlier commit can help */
    bool withdrawn; /* the client has given up, and wants the earlier epochs finished or fenced */
    bool takes_prefix; /* only the first `position` bytes of that partial file are this stream's */
    struct dio_metadata metadata; /* with a mode, the partial file is its owner's alone */
    struct dio_writer writer;
};

/* Peers refuse a direction or a kind that they do not know. On the uplink, bit i of `codec` says
 * that the chain's operator i has encoded the payload. */
enum {
    DIO_DIRECTION_PULL = 0,
    DIO_KIND_BYTES = 0,
    DIO_CODEC_NONE = 0,
};

/* Whoever has the bytes is to take it. A true checksum of 0 is merely taken twice. */
#define DIO_NO_CHECKSUM 0

struct dio_extent {
    uint64_t position;
    uint64_t offset;   /* in the file */
    uint64_t checksum; /* of the bytes as written */
    uint64_t address, key;
    uint64_t age_ns; /* how long the client has had it ready, so that fifo needs no common clock */
    uint32_t length, encoded_length;
    uint8_t direction, kind, codec;
};

struct dio_commit {
    uint64_t position; /* the end of the stream */
    uint64_t size_bytes;
};

/* A destination's first one may only say that the partial file is ready for blocks. */
struct dio_ack {
    uint64_t durable; /* the position up to which this epoch's partial file is synced, or 0 */
    uint64_t staged;  /* the position up to which the server has pulled */
    uint32_t retired; /* this epoch's requests that no longer occupy the server */
};

/* The protocol's own reasons. They lie beyond errno's range, for a file system may return any errno
 * at all, and must not be taken to mean one of these. */
enum {
    DIO_ERROR_ABORTED = -4001, /* at the client's wish */
    DIO_ERROR_FENCED = -4002,  /* a later epoch has taken over */
    DIO_ERROR_DAMAGED = -4003, /* a block failed its checksum */
    DIO_ERROR_EXPIRED = -4004, /* --keep would remove this copy of a part at once */
};

struct dio_failure {
    int32_t error; /* a negative Linux errno, or one of the above */
};

/* Whether a result is a failure that nobody asked for. */
static inline bool dio_is_failure(int error)
{
    return error != 0 && error != DIO_ERROR_ABORTED;
}

/* The numbers are on the wire: append only. */
enum dio_fetch_kind {
    DIO_FETCH_BYTES,
    DIO_FETCH_SIZE,
    DIO_FETCH_LATEST_STEP,
    DIO_FETCH_CLAIM,   /* this run and rank, for the client in `stream` alone */
    DIO_FETCH_RELEASE, /* from a server whose client has gone; it has no answer */
    DIO_FETCH_DIGEST,  /* of the committed file, if it has the size `at_most` and this `writer` */
    DIO_FETCH_PARTIAL, /* what an interrupted stream of this client and name has left, and the
                          digest of that from `offset` to `at_most` */

    /* What a copy needs beside streams. */
    DIO_FETCH_MAKE_DIRECTORY, /* with the mode, except that its owner may fill it */
    DIO_FETCH_MAKE_LINK,      /* text: the name, DIO_LINK_SEPARATOR, and what the link holds */
    DIO_FETCH_SET_METADATA,   /* of a directory, or of the file that a digest's version names */

    DIO_FETCH_JOIN_RUN, /* lets this run write the series, from the step `at_most` on */
    DIO_FETCH_LOCATE,   /* which parts of a step may hold something; text: any part's name */

    /* Following a series; see follow.h. */
    DIO_FETCH_NEXT_STEP, /* above `at_most`, which also moves the client's cursor there */
    DIO_FETCH_FOLLOW,    /* only moves or renews the cursor */
    DIO_FETCH_UNFOLLOW,  /* from a server whose client has gone; it has no answer */
    DIO_FETCH_END_RUN,   /* from rank 0 as it finalizes; `at_most` is the end of its last step */
    DIO_FETCH_KINDS,
};

#define DIO_LINK_SEPARATOR "//" /* which no name holds */

/* What a follower's launcher has told it. The numbers are on the wire. */
enum dio_writers {
    DIO_WRITERS_UNKNOWN,
    DIO_WRITERS_RUNNING, /* so another run may come, whatever has become of the last */
    DIO_WRITERS_EXITED,  /* so none will, even if there has been none */
};

struct dio_follow {
    uint64_t wait_ns;   /* for an outcome other than DIO_NEXT_PENDING */
    uint64_t waited_ns; /* already, for this step */
    uint8_t writers;
    bool presumes_dead; /* the last run, if it is still without a hold */
};

/* A request to the destination. Each stands alone, so the cure for any fault is to ask again. */
struct dio_fetch {
    uint8_t kind;
    uint32_t length; /* of the bytes wanted, for the kinds with a payload */
    uint64_t offset;
    uint64_t version;      /* from an earlier answer; if the file has been replaced, -ESTALE */
    uint64_t read_bytes;   /* of the whole read that this is a piece of, for the scheduler */
    uint64_t address, key; /* where the server is to push the bytes */
    uint64_t at_most;      /* the step */
    uint64_t run;          /* for the latest step: whose ranks are to get the same answer; or 0 */
    uint32_t rank;
    struct dio_metadata metadata;
    struct dio_writer writer; /* of the file that a digest is to be compared with, or how many ask
                                 for the latest step */
    union {
        uint8_t query[DIO_QUERY_BYTES]; /* what to locate; see arrays/query.h */
        struct dio_follow follow;
    };
};

static inline bool dio_has_payload(const struct dio_fetch *fetch)
{
    return fetch->kind == DIO_FETCH_BYTES || fetch->kind == DIO_FETCH_LOCATE;
}

static inline bool dio_has_answer(const struct dio_fetch *fetch)
{
    return fetch->kind != DIO_FETCH_RELEASE && fetch->kind != DIO_FETCH_UNFOLLOW;
}

static inline bool dio_moves_cursor(enum dio_fetch_kind kind)
{
    return kind == DIO_FETCH_NEXT_STEP || kind == DIO_FETCH_FOLLOW;
}

/* The numbers are on the wire. */
enum dio_next {
    DIO_NEXT_FOUND,
    DIO_NEXT_PENDING,
    DIO_NEXT_MISSED,
    DIO_NEXT_FINALIZED,
    DIO_NEXT_DIED,
};

struct dio_fetched {
    struct dio_failure failure;
    uint32_t length; /* as asked for, or 0 after a failure */
    uint64_t checksum;
    uint64_t version, size_bytes;
    uint64_t step;
    uint32_t writers;
    uint32_t partial_epoch, last_epoch; /* of the interrupted stream, whose serial is `version` */
    uint8_t next;
    bool is_unattended; /* the series' last run has no hold */
};

/* A follower gets these for as long as it waits, even from a disk that takes no more writes. They
 * must not keep a writer from timing out. */
static inline bool dio_is_idle_answer(const struct dio_fetched *answer)
{
    return answer->next == DIO_NEXT_PENDING;
}

/* What stands between a client and its destination, for the message of a timeout. */
enum dio_obstacle {
    DIO_OBSTACLE_DESTINATION_SLOW,
    DIO_OBSTACLE_DESTINATION_DOWN,
    DIO_OBSTACLE_FABRIC,
    DIO_OBSTACLE_SERVER_SILENT,
    DIO_OBSTACLE_NO_SERVER,
};

struct dio_heartbeat {
    uint64_t progress; /* changes as long as work gets done downstream */
    uint8_t obstacle;
    bool wants_answer;
};

struct dio_leave {
    bool closing;      /* the sender is shutting down; otherwise this can wait for a quiet moment */
    bool server_stays; /* only its destination is shutting down */
};

struct dio_report {
    uint64_t destination; /* a fingerprint, or 0 while unknown: a group shares one */
    uint32_t block_bytes;
    uint32_t clients, busy_clients, capacity;
    uint32_t arrivals; /* how many clients the group has sent it so far */
    uint32_t backlog;  /* blocks that wait to be pulled or sent */
};

struct dio_shed {
    uint32_t clients; /* 0 only acknowledges the report */
};

struct dio_phase {
    bool hold_pulls; /* the application is communicating, and not waiting for dartio */
};

/* How a server keeps its pulls out of the application's way. */
struct dio_throttle {
    uint32_t max_pulls;
    bool phase_aware;
    uint64_t max_defer_ns; /* the longest that a request waits for a communication phase to end */
};

/* A server's queues at this moment, then its totals. */
struct dio_server_stats {
    uint64_t clients, busy_clients, streams, deferred_streams, requests;
    uint64_t empty, pending, full, quarantined;
    uint64_t bytes_pulled, bytes_sent, bytes_delivered, bytes_pushed;
    uint64_t bytes_offloaded; /* by intercepted programs; the totals above include them */
    uint64_t streams_committed, streams_failed, streams_rewound;
    uint64_t pulls_failed, fabric_reopens, links_lost;
    uint64_t pull_busy_ns, uplink_busy_ns;
};

enum dio_operators_intent {
    DIO_OPERATORS_USE,
    DIO_OPERATORS_TRY,  /* only give a verdict */
    DIO_OPERATORS_SHOW, /* answered by the chain in use, and then the verdict on that */
};

struct dio_operators {
    uint8_t intent;
    uint8_t encoders, derivers; /* bit i: the destination is to decode with operator i, or run it */
    uint32_t serial;
};

/* A destination sends another if a block does not decode. */
struct dio_verdict {
    struct dio_failure failure;
    uint32_t serial;
    bool decodes; /* encoded blocks are welcome */
};

struct dio_operator_stats {
    uint64_t bytes_before_encoding, bytes_after_encoding, encodings_failed;
    uint64_t operators_failing; /* on how many uplinks */
};

struct dio_status {
    struct dio_server_stats stats;
    struct dio_operator_stats operators;
    struct dio_report report;
    struct dio_throttle throttle;
    uint64_t uptime_ns;
    uint64_t pull_bytes_per_s, delivery_bytes_per_s;
    uint64_t refusals;
    bool master, destination_up;
    bool settled; /* it is the master, or the master knows of it */
};

struct dio_message {
    enum dio_message_type type;
    struct dio_stream_id stream; /* from DIO_OPEN to DIO_RESULT, and in fetches */
    const char *text;            /* borrowed; NULL is sent as "" */
    union {
        struct dio_admission admission;
        struct dio_join join;
        struct dio_welcome welcome;
        struct dio_attach attach;
        struct dio_share share;
        struct dio_open open;
        struct dio_extent extent;
        struct dio_commit commit;
        struct dio_ack ack;
        struct dio_failure failure;
        struct dio_heartbeat heartbeat;
        struct dio_leave leave;
        struct dio_report report;
        struct dio_shed shed;
        struct dio_status status;
        struct dio_throttle throttle;
        struct dio_phase phase;
        struct dio_fetch fetch;
        struct dio_fetched fetched;
        struct dio_operators operators;
        struct dio_verdict verdict;
        struct dio_hello hello;
        struct dio_cache_message cache;
        uint64_t turn;
    };
};

/* How many bytes cross the uplink for this message, after it or after its answer. */
static inline uint32_t dio_block_length(const struct dio_message *message)
{
    if (message->type == DIO_FETCH)
        return message->fetch.length;
    return message->type == DIO_EXTENT ? message->extent.encoded_length : 0;
}
