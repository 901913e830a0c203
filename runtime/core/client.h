/*
 * The client's state machine: what is in the buffer, what the server has been told, and what may
 * be forgotten. It sees lengths, never payload.
 *
 * As everywhere in the core, a driver reports events with the time, then calls next_action until
 * it returns false, and calls tick when the deadline comes. Actions are worked out from the state
 * when they are asked for, so a driver that reports all it knows first gets the best decisions and
 * the fewest messages. Pointers in an action last until the next call.
 */
#pragma once

#include "core/list.h"
#include "core/message.h"

struct dio_client;
struct dio_client_stream;

struct dio_client_config {
    uint64_t id, first_serial; /* random: together they make stream ids unique */
    uint64_t buffer_bytes;
    uint64_t timeout_ns; /* 0 waits for ever, and needs no ticks */
    enum dio_ack_mode ack_mode;
    uint64_t run;
    uint32_t rank, ranks;
    struct dio_metadata metadata; /* of its files */
    bool direct;                  /* see client_direct.h */
    uint32_t withheld_requests;   /* narrows DIO_REQUEST_WINDOW, for a driver that merges blocks */
};

struct dio_client *dio_client_create(const struct dio_client_config *config);
void dio_client_destroy(struct dio_client *client);

/*
 * The application's side, from the first connection on. -EAGAIN means that the call must wait:
 * drain the actions, and try again after the next event.
 */

/* `name` is normal (see name.h). Fails with -EAGAIN, -EMFILE or -ENOMEM. */
int dio_client_open(struct dio_client *client, const char *name, struct dio_client_stream **stream);

/* Makes a stream that has just been opened this rank's part of a step (see series.h). */
void dio_client_make_part(struct dio_client_stream *stream, struct dio_writer writer);

/* A client's parts in one series. The driver owns it, and keeps it in place while it has any. */
struct dio_part_history {
    struct dio_list pending; /* ascending */
    uint64_t settled_end;    /* of the highest that has its result; see struct dio_lineage */
};

void dio_part_history_init(struct dio_part_history *history);

/* Gives a part that has just been made its lineage. */
void dio_part_history_add(struct dio_part_history *history, struct dio_client_stream *stream,
                          uint64_t step);

struct dio_span {
    uint64_t start, size_bytes; /* within the buffer */
    uint64_t room_bytes;        /* from `start` as far as the end of its block, if that is free */
    bool continues_extent;      /* its checksum goes on from that of the last span */
};

/* Finds room for the first bytes of a write of `size_bytes` > 0 at `offset`. The driver copies
 * them, which needs no lock, and calls dio_client_filled. Until then it may append further writes,
 * as far as the room goes. An error but -EAGAIN fails the stream.
 *
 * A driver that takes checksums as it copies fills no more than the room at a time, and gives that
 * of the extent so far. Any other gives DIO_NO_CHECKSUM. */
int dio_client_reserve(struct dio_client *client, struct dio_client_stream *stream, uint64_t offset,
                       uint64_t size_bytes, struct dio_span *span, uint64_t now_ns);
void dio_client_filled(struct dio_client *client, struct dio_client_stream *stream,
                       uint64_t size_bytes, uint64_t checksum, uint64_t now_ns);

/* Adds memory outside the buffer. `loan` is the driver's, and comes back in actions. */
int dio_client_lend(struct dio_client *client, struct dio_client_stream *stream, uint64_t offset,
                    uint64_t size_bytes, void *loan, uint64_t now_ns);

/* Sets the size that the file will have unless later writes pass it. Dropped bytes may have been
 * sent already, so before the file grows over them again the driver must overwrite them. */
int dio_client_resize(struct dio_client *client, struct dio_client_stream *stream,
                      uint64_t size_bytes, uint64_t now_ns);

/* The dropped bytes before `offset` that would show if the file grew to there. */
struct dio_range {
    uint64_t start, end;
};
struct dio_range dio_client_stale_range(const struct dio_client_stream *stream, uint64_t offset);

/* Either of these ends the application's use of `stream`. DIO_CLIENT_FINISHED follows. */
void dio_client_close(struct dio_client *client, struct dio_client_stream *stream, uint64_t now_ns);
void dio_client_abort(struct dio_client *client, struct dio_client_stream *stream, uint64_t now_ns);

/* Fails a stream for a reason of the driver's. It must still be closed. */
void dio_client_fail(struct dio_client *client, struct dio_client_stream *stream, int error,
                     const char *reason, uint64_t now_ns);

bool dio_client_would_block(const struct dio_client *client, uint64_t size_bytes);

/* A phase-aware server holds its pulls while the application communicates, unless a thread is
 * between begin_wait and end_wait: for buffer space or for a commit. */
void dio_client_set_phase(struct dio_client *client, bool communicating);
void dio_client_begin_wait(struct dio_client *client);
void dio_client_end_wait(struct dio_client *client);

/* A stream's ticket counts the client's streams from 1. */
struct dio_outcome {
    uint64_t ticket;
    const char *name;
    int error;          /* 0 so far, or for good once finished; DIO_ERROR_ABORTED if aborted */
    const char *reason; /* with an error */
    bool timed_out;     /* then `reason` names the destination, and ... */
    enum dio_obstacle obstacle; /* ... this says what was in the way */
    uint64_t commit_lag_ns;
    void *owner;   /* of a direct client's stream */
    bool in_doubt; /* likewise: the commit on record may be that of a client who took it over */
};

struct dio_outcome dio_client_outcome(const struct dio_client *client,
                                      const struct dio_client_stream *stream);
bool dio_client_is_pending(struct dio_client *client, uint64_t ticket);
bool dio_client_has_closed(struct dio_client *client, const char *name); /* and not finished it */
uint32_t dio_client_unfinished_streams(const struct dio_client *client);

/* Reading back. */

enum dio_read_stage {
    DIO_READ_NEW,
    DIO_READ_ASKING,
    DIO_READ_ANSWERED,
    DIO_READ_FINISHED,
};

/* A call that needs an answer from the destination. The driver owns it, zeroes it, and sets the
 * first fields. It must stay in place until it is finished. */
struct dio_read {
    enum dio_fetch_kind kind;
    const char *name;             /* normal */
    uint64_t offset, size_bytes;  /* for DIO_FETCH_BYTES; within DIO_FILE_MAX_BYTES */
    uint64_t version;             /* if not 0, any other version of the file gives -ESTALE */
    uint64_t at_most;             /* for the kinds that name a series */
    bool is_agreed;               /* the latest step: all ranks of the run are to get the same */
    struct dio_metadata metadata; /* for the kinds that make or change something */
    struct dio_writer writer;     /* for DIO_FETCH_DIGEST */
    const uint8_t *query;         /* for DIO_FETCH_LOCATE, whose size is at most the least block */
    struct dio_follow follow;     /* for DIO_FETCH_NEXT_STEP: only `wait_ns` and `writers` */

    /* For the driver to read. */
    enum dio_read_stage stage;
    struct dio_fetched answer;
    char *reason; /* to free once it is finished */

    /* The core's own. */
    struct dio_list in_client, landed;
    uint64_t started_ns, next_offset;
    uint32_t pieces, restarts;
    int error;
    bool timed_out;
    enum dio_obstacle obstacle;
};

void dio_client_start_read(struct dio_client *client, struct dio_read *read, uint64_t now_ns);

/* Finishes a read at once, with -EINTR unless it has failed already. The calling thread must have
 * returned what it took of the landing area. */
void dio_client_cancel_read(struct dio_client *client, struct dio_read *read);
struct dio_outcome dio_read_outcome(const struct dio_read *read);

/* Starts a read of the kind DIO_FETCH_NEXT_STEP, which may end with DIO_NEXT_PENDING sooner than it
 * was asked to. The client follows the series from then on. Fails with -ENOMEM. */
int dio_client_ask_next_step(struct dio_client *client, struct dio_read *read, uint64_t now_ns);

/* Whether a caller whose time is up may take "none yet" for the answer: the destination is out of
 * reach, but not for so long that it should be told. */
bool dio_client_may_give_up_asking(const struct dio_client *client, const struct dio_read *read,
                                   uint64_t now_ns);

/* The size of the driver's landing area: the only memory that a server may write to. */
uint64_t dio_client_landing_bytes(const struct dio_client *client);

/* Bytes that the server says it has pushed. The driver copies and checks them, which needs no
 * lock, and gives the place back. */
struct dio_landed {
    struct dio_piece *piece;
    uint64_t start;       /* in the landing area */
    uint64_t read_offset; /* from the read's first byte */
    uint64_t checksum;
    uint32_t length;
};

bool dio_read_take_landed(struct dio_read *read, struct dio_landed *landed);
void dio_client_return_landed(struct dio_client *client, const struct dio_landed *landed,
                              bool intact);

/* Whether a DIO_FETCH_CLAIM has succeeded. The core renews it with each new server. */
bool dio_client_has_claim(const struct dio_client *client);

/* The server's side. */

void dio_client_connected(struct dio_client *client, uint32_t block_bytes, uint64_t now_ns);

/* The connection is gone, and the driver has made sure that nobody reads the client's memory. */
void dio_client_disconnected(struct dio_client *client, uint64_t now_ns);

/* Returns -EPROTO for nonsense; the driver then disconnects. */
int dio_client_receive(struct dio_client *client, const struct dio_message *message,
                       uint64_t now_ns);

uint64_t dio_client_deadline_ns(const struct dio_client *client);
void dio_client_tick(struct dio_client *client, uint64_t now_ns);

/* Whether the server may be using the client's memory, so that the fabric needs progress. */
bool dio_client_expects_pulls(const struct dio_client *client);

enum dio_client_action_type {
    /* Send `message`. An extent's `address` is an offset into `loan`, or into the buffer if that
     * is NULL: the driver puts in the fabric's address and key, and the checksum if there is none.
     * A client that is served in place first copies a loan's extent to `bounce_start`. A fetch's
     * address is an offset into the landing area. */
    DIO_CLIENT_SEND,
    DIO_CLIENT_RETURN_LOAN, /* deregister it; a stray pull may read it until the stream finishes */
    DIO_CLIENT_FINISHED,    /* `outcome` is final; the stream's loans have been returned */
    DIO_CLIENT_DISCONNECT,  /* then join again, at `address` first if it is not empty */
};

struct dio_client_action {
    enum dio_client_action_type type;
    struct dio_message message;
    struct dio_client_stream *stream; /* that the message is about, unless it is a fetch */
    void *loan;
    uint64_t bounce_start;
    struct dio_outcome outcome;
    const char *address;
    bool orderly; /* the server is working; otherwise it must not get what is still unsent */
};

bool dio_client_next_action(struct dio_client *client, struct dio_client_action *action,
                            uint64_t now_ns);

/* The driver could not send this action's fetch, and fails its read. */
void dio_client_unsent_fetch(struct dio_client *client, const struct dio_client_action *action,
                             int error, const char *reason);

/* Whether next_action may have anything to say, for a driver that must wake a thread to ask. */
bool dio_client_has_work(const struct dio_client *client);

/* Whether that work can wait for the application's next write: half the buffer is still free. */
bool dio_client_can_linger(const struct dio_client *client);
