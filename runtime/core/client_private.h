/* Shared by the client's parts, which are listed at the end. */
#pragma once

#include "core/buffer.h"
#include "core/client_direct.h"
#include "core/client_in_place.h"
#include "core/table.h"

/* Bytes that are adjacent in the stream, in the file and in memory. They are cut into extents only
 * when announced, so a write costs the same bookkeeping whatever its size. */
struct dio_segment {
    struct dio_list in_stream;
    uint64_t position, offset, size_bytes;
    uint64_t sealed_ns;
    void *loan;
    struct dio_allotment allotment; /* may have room to spare; of a loan, only `start` is used */
};

struct dio_checksummed {
    struct dio_list in_stream;
    uint64_t position, checksum;
    uint32_t length;
};

enum dio_stream_link {
    DIO_STREAM_UNANNOUNCED, /* the present server does not know it */
    DIO_STREAM_ANNOUNCED,
    DIO_STREAM_ENDING,  /* the commit or the abort has been sent */
    DIO_STREAM_SETTLED, /* the result is known */
};

struct dio_client_stream {
    struct dio_table_entry by_id, by_name;
    struct dio_list in_client; /* open, closed or resting_doubts */
    struct dio_list in_queue;  /* unannounced, ready, past_window or settled */
    struct dio_list segments;
    struct dio_segment *unannounced; /* holds position `announced`, or ends there; may be NULL */
    struct dio_list checksums, bounces;
    struct dio_checksummed
        *announced_checksum; /* any before `announced`, to search from; or NULL */
    struct dio_stream_id id;

    /* Positions: durable <= released <= announced <= sealed <= written. */
    uint64_t durable, released, announced, sealed, written;
    uint64_t size_bytes;
    uint64_t written_end;    /* an offset; past `size_bytes` if the file has been cut short */
    uint64_t long_write_end; /* an offset: tells a long write's last bytes from a short write */
    uint32_t partial_epoch;
    uint32_t requests_sent, requests_retired; /* in this epoch */
    uint32_t corruptions;                     /* since `durable` last moved */

    /* Closed streams of one name commit in the order they were closed. */
    struct dio_client_stream *predecessor, *successor;

    struct dio_metadata metadata;
    void *owner;
    uint64_t closed_ns;
    enum dio_stream_link link;
    struct dio_writer writer;
    struct dio_part_history *history; /* or NULL */
    struct dio_list in_history;
    uint64_t step;
    bool closed, copying;
    bool may_have_committed;      /* the commit has gone out, and no result has come */
    bool is_in_doubt, is_resting; /* see client_commit_order.c */
    bool is_withdrawn;     /* its bytes died with the client that this one is restored from */
    bool finish_here;      /* before the client leaves this server */
    bool is_resumable;     /* by a later process, so its partial file is kept for long */
    uint64_t prefix_bytes; /* if not 0, all that it keeps of a longer partial file */
    bool commit_was_replayed;
    bool timed_out;
    int error;
    enum dio_obstacle obstacle;
    char *reason;
    char name[];
};

enum dio_connection {
    DIO_DISCONNECTED,
    DIO_CONNECTED,
    DIO_ASKED_TO_MOVE, /* waiting for a moment between streams */
    DIO_LEAVING,       /* finishing closed streams, starting no others */
    DIO_GIVING_UP,
};

struct dio_sharing {
    uint64_t share_bytes; /* 0 until the room first runs out */
    bool has_waited;      /* and the buffer has not drained since */
};

struct dio_intents {
    struct dio_intent_log log; /* without memory, none is kept */
    uint64_t half, used_bytes, compacted_bytes;
    bool is_full;
};

struct dio_client {
    struct dio_client_config config;
    struct dio_buffer buffer;
    struct dio_sharing sharing;
    struct dio_table by_id, latest_by_name;
    struct dio_list open, closed, resting_doubts;
    struct dio_list unannounced, ready, past_window, settled;
    struct dio_list spent_loans;
    struct dio_client_stream *reported; /* freed by the next action: its outcome points into it */
    uint64_t tickets;
    uint32_t block_bytes;
    uint32_t open_count, announced_count, segment_count, requests_out, resting_doubt_count;
    uint64_t checksum_count, checksums_max;

    /* Zero unless it is served in place. */
    uint64_t alignment_bytes;
    struct dio_buffer bounce;
    struct dio_intents intents;

    struct dio_buffer landing;
    struct dio_list reads;          /* unfinished ones */
    struct dio_list unasked, asked; /* their pieces */
    uint64_t fetches;
    uint32_t piece_count;
    bool reads_stirred; /* one may have something to ask */
    bool owes_claim;
    char *claimed_name; /* of a step, which says where the claim goes */

    struct dio_list followings;
    uint32_t following_count;

    uint32_t waiting_threads;
    bool communicating, server_holds_pulls;

    enum dio_connection connection;
    bool stays; /* where it would leave, it joins anew on the same connection */
    bool owes_heartbeat;
    bool is_congested; /* a direct client's driver has no room for another extent */
    enum dio_obstacle obstacle;
    char *destination, *next_address;
    uint64_t server_progress;
    uint64_t progressed_ns, heard_ns, tick_ns;
};

/* client_data.c: the buffer's contents */
void dio_stream_seal(struct dio_client *client, struct dio_client_stream *stream, uint64_t now_ns);
void dio_stream_release(struct dio_client *client, struct dio_client_stream *stream,
                        uint64_t position);
int dio_stream_add_loan(struct dio_client *client, struct dio_client_stream *stream,
                        uint64_t offset, uint64_t size_bytes, void *loan, uint64_t loan_offset,
                        uint64_t now_ns);
int dio_stream_cut_extent(struct dio_client *client, struct dio_client_stream *stream,
                          struct dio_client_action *action, uint64_t now_ns);
void *dio_client_take_spent_loan(struct dio_client *client);
uint64_t dio_stream_pinned_bytes(const struct dio_client_stream *stream); /* spare, or not sealed */

/* client_checksums.c */
uint64_t dio_checksums_max(uint64_t buffer_bytes, uint32_t block_bytes);
bool dio_checksums_continue(const struct dio_client_stream *stream);
void dio_checksums_note(struct dio_client *client, struct dio_client_stream *stream,
                        uint64_t size_bytes, uint64_t checksum);
struct dio_checksummed *dio_checksums_append(struct dio_client *client,
                                             struct dio_client_stream *stream, uint64_t position);
void dio_checksums_apply(struct dio_client_stream *stream, struct dio_extent *extent);
void dio_checksums_release(struct dio_client *client, struct dio_client_stream *stream);

/* client_in_place.c. Taking may shorten the action's extent, and fails with -EAGAIN or -ENOMEM. */
int dio_bounce_take(struct dio_client *client, struct dio_client_stream *stream,
                    struct dio_client_action *action);
void dio_bounce_release(struct dio_client *client, struct dio_client_stream *stream,
                        uint64_t position);

/* client_intents.c: after a stream is closed, and after each later change to what its opening would
 * say. That is before the change is sent, and before released bytes can be overwritten. */
void dio_intents_enter(struct dio_client *client, const struct dio_client_stream *stream);
void dio_intents_update(struct dio_client *client, const struct dio_client_stream *stream);

/* client_share.c: how much of the buffer a write may take, and when */
void dio_sharing_begin_write(struct dio_client *client, struct dio_client_stream *stream,
                             uint64_t offset, uint64_t size_bytes);
bool dio_sharing_holds_back(const struct dio_client *client, const struct dio_client_stream *stream,
                            uint64_t write_end);
bool dio_sharing_may_hold_back(const struct dio_client *client, uint64_t size_bytes);
uint64_t dio_sharing_spare_bytes(const struct dio_client *client, uint64_t write_end);
void dio_sharing_divide(struct dio_client *client);
void dio_sharing_note_wait(struct dio_client *client);

/* client_stream.c: a stream's life */
struct dio_client_stream *dio_stream_create(struct dio_client *client, const char *name,
                                            struct dio_stream_id id);
void dio_stream_wake(struct dio_client *client, struct dio_client_stream *stream, uint64_t now_ns);
void dio_stream_wake_first(struct dio_client *client, struct dio_client_stream *stream,
                           uint64_t now_ns);
void dio_stream_rewind(struct dio_client *client, struct dio_client_stream *stream,
                       uint64_t now_ns);
void dio_stream_free(struct dio_client *client, struct dio_client_stream *stream);
int dio_stream_receive(struct dio_client *client, const struct dio_message *message,
                       uint64_t now_ns);
bool dio_stream_next_action(struct dio_client *client, struct dio_client_action *action,
                            uint64_t now_ns);

/* client_send.c: what to send next */
struct dio_open dio_stream_opening(const struct dio_client *client,
                                   const struct dio_client_stream *stream);
bool dio_client_next_message(struct dio_client *client, struct dio_client_action *action,
                             uint64_t now_ns);

/* client_commit_order.c: streams of one name */
void dio_commit_order_join(struct dio_client *client, struct dio_client_stream *stream,
                           uint64_t now_ns);
void dio_commit_order_leave(struct dio_client *client, struct dio_client_stream *stream,
                            uint64_t now_ns);
void dio_commit_order_leave_in_doubt(struct dio_client *client, struct dio_client_stream *stream,
                                     uint64_t now_ns);
bool dio_commit_order_is_pending(struct dio_client *client, const char *name,
                                 uint64_t closed_by_ns);

/* client_read.c: reading back */
void dio_reads_init(struct dio_client *client);
void dio_reads_destroy(struct dio_client *client);
void dio_reads_disconnected(struct dio_client *client);
bool dio_reads_expect_pushes(const struct dio_client *client);
void dio_reads_time_out(struct dio_client *client);
bool dio_reads_receive(struct dio_client *client, const struct dio_message *message,
                       uint64_t now_ns);
bool dio_reads_next_action(struct dio_client *client, struct dio_client_action *action);

/* client_lineage.c. A part that has failed was meant all the same, and a follower misses it. */
void dio_part_history_remove(struct dio_client_stream *stream, bool was_meant);

/* client_follow.c */
void dio_followings_destroy(struct dio_client *client);
void dio_followings_hear(struct dio_client *client, const struct dio_read *read, uint64_t now_ns);
void dio_followings_interrupted(struct dio_client *client);
uint64_t dio_followings_deadline_ns(const struct dio_client *client);
void dio_followings_tick(struct dio_client *client, uint64_t now_ns);

/* client_connection.c */
void dio_client_consider_moving(struct dio_client *client, uint64_t now_ns);
bool dio_client_may_leave(const struct dio_client *client);
void dio_client_hear_leave(struct dio_client *client, const struct dio_message *message,
                           uint64_t now_ns);
void dio_client_hear_heartbeat(struct dio_client *client, const struct dio_message *message,
                               uint64_t now_ns);

/* client_liveness.c */
void dio_client_start_clock(struct dio_client *client, uint64_t now_ns);
bool dio_client_streams_await_server(const struct dio_client *client);
void dio_client_enforce_timeout(struct dio_client *client, uint64_t now_ns);
