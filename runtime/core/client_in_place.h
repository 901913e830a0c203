/*
 * A client whose memory its server maps, and writes to the destination from. Three things follow.
 *
 * Nothing is ever staged, so the client keeps its bytes until they are durable.
 *
 * Lent memory is out of the server's reach, so it passes through a *bounce buffer*, an extent at a
 * time.
 *
 * The memory outlives the process. The client keeps an *intent log* there, of what it would have to
 * say to finish its closed streams. If it dies, the server makes a new client from that log.
 */
#pragma once

#include "core/client.h"

/* Memory that is aligned for a uint64_t, and zeroed at first. */
struct dio_intent_log {
    void *memory;
    uint64_t size_bytes;
};

struct dio_in_place_config {
    uint64_t alignment_bytes; /* a long write lies in the buffer as it will in the file's pages */
    uint64_t bounce_bytes;
    struct dio_intent_log log;
};

/* The most that the log can need. Little of that is ever touched. */
uint64_t dio_intent_log_bytes(uint64_t buffer_bytes, uint32_t block_bytes);

/* Before the first stream. */
void dio_client_serve_in_place(struct dio_client *client, const struct dio_in_place_config *config);

/* Says which server is to act on the log if the client dies, by a number that it has given no
 * other. 0 says that the client is leaving that server, which keeps the task until the next. */
void dio_intent_log_entrust(struct dio_intent_log log, uint32_t token);

/* The client has reported all its streams, so no server is to act. */
void dio_intent_log_revoke(struct dio_intent_log log);

/* For the server: a client, not yet connected, with the closed streams that were unfinished. Its
 * extents' addresses are those of the dead one's buffer. Gives -ENOENT if there are none or the log
 * is another server's, -EBADMSG if it is damaged, or -ENOMEM. The log may change meanwhile. */
int dio_client_restore(struct dio_intent_log log, uint32_t token,
                       const struct dio_client_config *config, uint32_t block_bytes,
                       uint64_t now_ns, struct dio_client **restored);

/* Whether it has closed, and not finished, any part of the step that `part` is one of. */
bool dio_client_has_closed_part(const struct dio_client *client, const char *part);

/* The closed streams of which no server knows that they are. */
uint32_t dio_client_unsent_commits(const struct dio_client *client);
