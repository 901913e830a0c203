/*
 * Reading back. A read asks for the file's version, and then for pieces of that version, each with
 * a place in the landing area for the server to push it to. Whatever goes wrong on the way, the
 * pieces without an answer are asked for again. A read that knows its version begins with the
 * pieces.
 *
 * Pushes land apart from the buffer, so that a stray one can never change a checkpoint that has
 * not been checksummed yet.
 */
#include "core/client_private.h"
#include "core/name.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Between these, the landing area is as large as the buffer. */
#define LANDING_MIN_BYTES (2 * DIO_MIB)
#define LANDING_MAX_BYTES (16 * DIO_MIB)

enum {
    /* A damaged piece, or a read whose file was replaced, is asked for again this often. */
    RETRIES_MAX = 8,
};

/* One request. With a `length` of 0 it is the read's opening question. */
struct dio_piece {
    struct dio_list in_queue; /* unasked, asked, or the read's landed */
    struct dio_read *read;    /* NULL once cancelled: the server may still push for it */
    struct dio_stream_id id;
    struct dio_allotment allotment;
    uint64_t offset, checksum;
    uint32_t length, retries;
};

static uint64_t end_of(const struct dio_read *read)
{
    return read->offset + read->size_bytes;
}

static void free_piece(struct dio_client *client, struct dio_piece *piece)
{
    if (piece->length > 0)
        dio_buffer_return(&client->landing, &piece->allotment);
    dio_list_remove(&piece->in_queue);
    if (piece->read)
        piece->read->pieces--;
    client->piece_count--;
    client->reads_stirred = true;
    free(piece);
}

static void drop_pieces(struct dio_client *client, struct dio_read *read, struct dio_list *queue)
{
    dio_list_each (piece, queue, struct dio_piece, in_queue) {
        if (piece->read == read)
            free_piece(client, piece);
    }
}

static void fail(struct dio_read *read, int error, const char *reason)
{
    if (read->error)
        return;
    read->error = error;
    read->reason = dio_text_copy(reason);
}

static void start_over(struct dio_read *read)
{
    free(read->reason);
    read->reason = NULL;
    read->error = 0;
    read->stage = DIO_READ_NEW;
    read->next_offset = read->offset;
}

/* Every change to a read ends here. It cannot finish while the server may still push for it. */
static void review(struct dio_client *client, struct dio_read *read)
{
    if (read->error) {
        drop_pieces(client, read, &client->unasked);
        drop_pieces(client, read, &read->landed);
    }
    if (read->pieces > 0)
        return;
    if (read->error == -ESTALE && read->restarts++ < RETRIES_MAX) {
        start_over(read);
    } else if (read->error ||
               (read->stage == DIO_READ_ANSWERED && read->next_offset == end_of(read))) {
        read->stage = DIO_READ_FINISHED;
        dio_list_remove(&read->in_client);
        dio_client_end_wait(client);
    }
}

void dio_reads_init(struct dio_client *client)
{
    dio_buffer_init(
        &client->landing,
        dio_min(dio_max(client->config.buffer_bytes, LANDING_MIN_BYTES), LANDING_MAX_BYTES));
    dio_list_init(&client->reads);
    dio_list_init(&client->unasked);
    dio_list_init(&client->asked);
}

void dio_client_start_read(struct dio_client *client, struct dio_read *read, uint64_t now_ns)
{
    dio_list_init(&read->in_client);
    dio_list_init(&read->landed);
    dio_list_move_to_end(&client->reads, &read->in_client);
    read->started_ns = now_ns;
    start_over(read);
    client->reads_stirred = true;
    dio_client_begin_wait(client);
    dio_client_start_clock(client, now_ns);
}

static void end_with(struct dio_client *client, struct dio_read *read, int error,
                     const char *reason)
{
    fail(read, error, reason);
    review(client, read);
}

void dio_client_cancel_read(struct dio_client *client, struct dio_read *read)
{
    if (read->stage == DIO_READ_FINISHED)
        return;
    dio_list_each (piece, &client->asked, struct dio_piece, in_queue) {
        if (piece->read != read)
            continue;
        piece->read = NULL;
        read->pieces--;
    }
    read->restarts = RETRIES_MAX;
    end_with(client, read, -EINTR, "interrupted");
}

/* The driver has nothing to send after all, or the server has let go of the request. */
static void retract(struct dio_client *client, struct dio_piece *piece)
{
    if (!piece->read) {
        free_piece(client, piece);
        return;
    }
    dio_list_move_to_end(&client->unasked, &piece->in_queue);
    review(client, piece->read);
}

void dio_reads_disconnected(struct dio_client *client)
{
    dio_list_each (piece, &client->asked, struct dio_piece, in_queue)
        retract(client, piece);
    client->owes_claim = client->claimed_name != NULL;
    dio_followings_interrupted(client);
}

bool dio_reads_expect_pushes(const struct dio_client *client)
{
    dio_list_each (piece, &client->asked, struct dio_piece, in_queue) {
        if (piece->length > 0)
            return true;
    }
    return false;
}

void dio_reads_time_out(struct dio_client *client)
{
    dio_list_each (read, &client->reads, struct dio_read, in_client) {
        read->timed_out = !read->error;
        read->obstacle = client->obstacle;
        read->restarts = RETRIES_MAX;
        end_with(client, read, -ETIMEDOUT, client->destination);
    }
}

void dio_reads_destroy(struct dio_client *client)
{
    dio_reads_disconnected(client);
    dio_list_each (read, &client->reads, struct dio_read, in_client)
        end_with(client, read, -ECANCELED, NULL);
    free(client->claimed_name);
}

uint64_t dio_client_landing_bytes(const struct dio_client *client)
{
    return client->landing.size_bytes;
}

bool dio_client_has_claim(const struct dio_client *client)
{
    return client->claimed_name != NULL;
}

struct dio_outcome dio_read_outcome(const struct dio_read *read)
{
    return (struct dio_outcome){.name = read->name,
                                .error = read->error,
                                .reason = read->reason ? read->reason : "",
                                .timed_out = read->timed_out,
                                .obstacle = read->obstacle};
}

bool dio_read_take_landed(struct dio_read *read, struct dio_landed *landed)
{
    struct dio_piece *piece = dio_list_first(&read->landed, struct dio_piece, in_queue);
    if (!piece)
        return false;
    dio_list_remove(&piece->in_queue);
    *landed = (struct dio_landed){piece, piece->allotment.start, piece->offset - read->offset,
                                  piece->checksum, piece->length};
    return true;
}

void dio_client_return_landed(struct dio_client *client, const struct dio_landed *landed,
                              bool intact)
{
    struct dio_read *read = landed->piece->read;
    if (intact) {
        free_piece(client, landed->piece);
        review(client, read);
        return;
    }
    if (landed->piece->retries++ >= RETRIES_MAX)
        fail(read, -EBADMSG, "a block failed its checksum on the way, again and again");
    client->reads_stirred = true;
    retract(client, landed->piece);
}

static void on_first_answer(struct dio_client *client, struct dio_read *read,
                            const struct dio_fetched *answer)
{
    read->answer = *answer;
    read->stage = DIO_READ_ANSWERED;
    if (read->version && read->version != answer->version) {
        read->restarts = RETRIES_MAX;
        fail(read, -ESTALE, "the file has been replaced");
    }
    if (read->kind == DIO_FETCH_BYTES && end_of(read) > answer->size_bytes)
        fail(read, -ERANGE, "the read goes past the end of the file");
    if (read->kind == DIO_FETCH_CLAIM && !client->claimed_name)
        client->claimed_name = dio_text_copy(read->name);
}

static struct dio_piece *find_asked(const struct dio_client *client, struct dio_stream_id id)
{
    dio_list_each (piece, &client->asked, struct dio_piece, in_queue) {
        if (dio_same_stream(piece->id, id))
            return piece;
    }
    return NULL;
}

bool dio_reads_receive(struct dio_client *client, const struct dio_message *message,
                       uint64_t now_ns)
{
    struct dio_piece *piece = find_asked(client, message->stream);
    if (!piece)
        return false;
    if (message->type == DIO_REWIND)
        dio_followings_interrupted(client);
    if (message->type == DIO_REWIND || !piece->read) {
        retract(client, piece);
        return true;
    }
    struct dio_read *read = piece->read;
    const struct dio_fetched *answer = &message->fetched;
    if (!dio_is_idle_answer(answer) || !dio_client_streams_await_server(client))
        client->progressed_ns = now_ns;
    if (answer->failure.error) {
        if (read->version) /* which will not come back */
            read->restarts = RETRIES_MAX;
        fail(read, answer->failure.error, message->text);
        free_piece(client, piece);
    } else if (piece->length == 0) {
        on_first_answer(client, read, answer);
        free_piece(client, piece);
    } else {
        piece->checksum = answer->checksum;
        dio_list_move_to_end(&read->landed, &piece->in_queue);
    }
    review(client, read);
    if (dio_moves_cursor(read->kind))
        dio_followings_hear(client, read, now_ns);
    return true;
}

/* Pieces end where blocks of the file do, so that most are chunks with a stored checksum. */
static bool find_room(struct dio_client *client, const struct dio_read *read,
                      struct dio_piece *piece)
{
    uint64_t step_bytes = dio_min(client->block_bytes, client->landing.size_bytes / 2);
    uint64_t length =
        dio_min(end_of(read) - read->next_offset, step_bytes - read->next_offset % step_bytes);
    piece->offset = read->next_offset;
    piece->length = (uint32_t)length;
    return dio_buffer_grant(&client->landing, &piece->allotment,
                            (struct dio_demand){length, length, length});
}

static bool wants_a_piece(struct dio_client *client, const struct dio_read *read)
{
    if (read->error)
        return false;
    bool of_a_file = read->kind == DIO_FETCH_BYTES || read->kind == DIO_FETCH_SIZE ||
                     read->kind == DIO_FETCH_LOCATE;
    if (read->stage == DIO_READ_NEW)
        return !of_a_file || !dio_commit_order_is_pending(client, read->name, read->started_ns);
    return read->stage == DIO_READ_ANSWERED && read->next_offset < end_of(read);
}

static bool needs_no_opening(const struct dio_read *read)
{
    return read->size_bytes > 0 && (read->version || read->kind == DIO_FETCH_LOCATE);
}

static struct dio_piece *cut_piece(struct dio_client *client, struct dio_read *read)
{
    struct dio_piece *piece = calloc(1, sizeof *piece);
    if (!piece) {
        end_with(client, read, -ENOMEM, "out of memory");
        return NULL;
    }
    if (read->stage == DIO_READ_NEW && needs_no_opening(read)) {
        read->stage = DIO_READ_ANSWERED;
        read->answer.version = read->version;
    }
    if (read->stage == DIO_READ_NEW) {
        read->stage = DIO_READ_ASKING;
    } else if (!find_room(client, read, piece)) {
        free(piece);
        return NULL;
    }
    piece->read = read;
    dio_list_init(&piece->in_queue);
    read->next_offset += piece->length;
    read->pieces++;
    client->piece_count++;
    dio_list_move_to_end(&client->reads, &read->in_client); /* reads take turns */
    return piece;
}

static struct dio_piece *next_piece(struct dio_client *client)
{
    struct dio_piece *piece;
    while ((piece = dio_list_first(&client->unasked, struct dio_piece, in_queue))) {
        if (piece->length <= client->block_bytes)
            return piece;
        end_with(client, piece->read, -ESTALE, "the size of the server's blocks kept changing");
    }
    if (client->piece_count >= DIO_FETCH_WINDOW && !client->config.direct)
        return NULL;
    dio_list_each (read, &client->reads, struct dio_read, in_client) {
        if (wants_a_piece(client, read))
            return cut_piece(client, read);
    }
    return NULL;
}

/* Each asking has an id of its own. They count down from where streams' count up. */
static struct dio_message *compose(struct dio_client *client, struct dio_client_action *action,
                                   enum dio_fetch_kind kind, const char *name)
{
    const struct dio_client_config *config = &client->config;
    *action = (struct dio_client_action){DIO_CLIENT_SEND};
    action->message = (struct dio_message){
        DIO_FETCH,
        {config->id, config->first_serial - client->fetches++},
        name,
        .fetch = {(uint8_t)kind, .run = config->run, .rank = config->rank},
    };
    return &action->message;
}

static void ask(struct dio_client *client, struct dio_piece *piece,
                struct dio_client_action *action)
{
    struct dio_read *read = piece->read;
    bool wants_version = read->kind == DIO_FETCH_BYTES && piece->length == 0;
    struct dio_message *message =
        compose(client, action, wants_version ? DIO_FETCH_SIZE : read->kind, read->name);
    message->fetch.length = piece->length;
    message->fetch.offset = read->kind == DIO_FETCH_PARTIAL ? read->offset : piece->offset;
    message->fetch.version = piece->length > 0 ? read->answer.version : read->version;
    message->fetch.metadata = read->metadata;
    message->fetch.writer = read->writer;
    message->fetch.read_bytes = read->size_bytes;
    message->fetch.address = piece->allotment.start;
    message->fetch.at_most = read->at_most;
    if (read->kind == DIO_FETCH_LATEST_STEP && !read->is_agreed)
        message->fetch.run = 0;
    if (read->kind == DIO_FETCH_LATEST_STEP)
        message->fetch.writer.writers = client->config.ranks;
    if (read->kind == DIO_FETCH_NEXT_STEP)
        message->fetch.follow = read->follow;
    if (read->query)
        memcpy(message->fetch.query, read->query, DIO_QUERY_BYTES);
    piece->id = message->stream;
    dio_list_move_to_end(&client->asked, &piece->in_queue);
}

void dio_client_unsent_fetch(struct dio_client *client, const struct dio_client_action *action,
                             int error, const char *reason)
{
    struct dio_piece *piece = find_asked(client, action->message.stream);
    fail(piece->read, error, reason);
    retract(client, piece);
}

bool dio_reads_next_action(struct dio_client *client, struct dio_client_action *action)
{
    client->reads_stirred = false;
    if (client->connection == DIO_DISCONNECTED || client->connection == DIO_LEAVING)
        return false;
    if (client->owes_claim) { /* nobody waits for the answer */
        client->owes_claim = false;
        compose(client, action, DIO_FETCH_CLAIM, client->claimed_name);
        return true;
    }
    struct dio_piece *piece = next_piece(client);
    if (piece)
        ask(client, piece, action);
    return piece != NULL;
}
