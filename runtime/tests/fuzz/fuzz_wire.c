/* Any bytes are refused, or decode to a message that encodes and decodes again and that no state
 * machine trips over. */
#include "base/checksum.h"
#include "core/client.h"
#include "core/destination.h"
#include "core/server.h"
#include "core/wire.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

struct hearers {
    struct dio_client *client;
    struct dio_read read;
    struct dio_server *server;
    struct dio_peer *peer;
    struct dio_destination *destination;
    struct dio_link link;
};

/* A fuzzer would never guess a checksum, so its input is bodies, each after a length byte. */
static size_t frame_of(const uint8_t *body, size_t body_size, uint8_t frame[DIO_FRAME_MAX_BYTES])
{
    uint16_t sizes[] = {(uint16_t)(body_size + 12), (uint16_t) ~(body_size + 12)};
    memcpy(frame, sizes, sizeof sizes);
    memcpy(frame + sizeof sizes, body, body_size);
    uint64_t checksum = dio_checksum(frame, sizeof sizes + body_size);
    memcpy(frame + sizeof sizes + body_size, &checksum, sizeof checksum);
    return sizes[0];
}

static void tell_server(struct hearers *hearers, const struct dio_message *message)
{
    if (hearers->peer &&
        (message->type < DIO_ACK || message->type == DIO_PHASE || message->type == DIO_FETCH) &&
        dio_server_receive(hearers->server, hearers->peer, message, 1) != 0) {
        dio_server_peer_lost(hearers->server, hearers->peer, 1);
        hearers->peer = NULL;
    }
    dio_server_uplink_receive(hearers->server, 0, message, 1);
    struct dio_server_action action;
    while (dio_server_next_action(hearers->server, &action, 1)) {
        if (action.type == DIO_SERVER_PULL || action.type == DIO_SERVER_PUSH)
            dio_server_pull_done(hearers->server, action.slot, true, 1);
    }
}

static void free_spent(struct dio_destination *destination)
{
    for (struct dio_write *write; (write = dio_destination_next_spent(destination));)
        free(write);
}

/* One job for each message, so that messages meet files at every stage. */
static void tell_destination(struct hearers *hearers, const struct dio_message *message)
{
    struct dio_write *write = message->type == DIO_EXTENT ? malloc(sizeof *write) : NULL;
    dio_destination_receive(hearers->destination, &hearers->link, message, write, NULL);
    struct dio_job *job = dio_destination_next_job(hearers->destination, 1);
    if (job)
        dio_destination_job_done(hearers->destination, job, 1);
    free_spent(hearers->destination);
    struct dio_link *link;
    struct dio_message reply;
    while (dio_destination_next_reply(hearers->destination, &link, &reply))
        continue;
}

static void run_client(struct dio_client *client)
{
    struct dio_client_action action;
    while (dio_client_next_action(client, &action, 1)) {
        if (action.type == DIO_CLIENT_DISCONNECT)
            dio_client_disconnected(client, 1);
    }
}

static void take_landed(struct hearers *hearers)
{
    struct dio_landed landed;
    while (dio_read_take_landed(&hearers->read, &landed)) {
        assert(landed.read_offset + landed.length <= hearers->read.size_bytes);
        dio_client_return_landed(hearers->client, &landed, landed.checksum % 2 == 0);
    }
}

static void hear(struct hearers *hearers, const uint8_t *frame, size_t size)
{
    struct dio_message message, again;
    if (dio_wire_decode(frame, size, &message) <= 0)
        return;
    uint8_t encoded[DIO_FRAME_MAX_BYTES];
    size_t encoded_size = dio_wire_encode(&message, encoded);
    assert(dio_wire_decode(encoded, encoded_size, &again) == (int)encoded_size);
    assert(again.type == message.type && strcmp(again.text, message.text) == 0);

    tell_server(hearers, &message);
    tell_destination(hearers, &message);
    dio_client_receive(hearers->client, &message, 1);
    if (message.type == DIO_FETCHED) { /* the ids of fetches count down from all ones */
        message.stream.serial = ~message.stream.serial;
        dio_client_receive(hearers->client, &message, 1);
    }
    take_landed(hearers);
    run_client(hearers->client);
}

static void start(struct hearers *hearers)
{
    hearers->server =
        dio_server_create(&(struct dio_server_config){4, 65536, {4, true, 1}, .uplinks = 1});
    hearers->peer = dio_server_add_peer(hearers->server, &(struct dio_join){0}, NULL);
    dio_server_uplink_up(hearers->server, 0, 1);
    hearers->destination = dio_destination_create(0, 4);
    dio_destination_link_up(&hearers->link);

    /* Its stream's id is all zeroes, which a fuzzer finds at once. */
    struct dio_client *client = hearers->client = dio_client_create(
        &(struct dio_client_config){.first_serial = UINT64_MAX, .buffer_bytes = 100});
    struct dio_client_stream *stream;
    struct dio_span span;
    dio_client_connected(client, 16, 1);
    dio_client_open(client, "a", &stream);
    dio_client_reserve(client, stream, 0, 50, &span, 1);
    dio_client_filled(client, stream, span.size_bytes, DIO_NO_CHECKSUM, 1);
    dio_client_close(client, stream, 1);
    hearers->read = (struct dio_read){DIO_FETCH_BYTES, "b", .offset = 3, .size_bytes = 40};
    dio_client_start_read(client, &hearers->read, 1);
    run_client(client);
}

static void stop_destination(struct hearers *hearers)
{
    dio_destination_link_down(hearers->destination, &hearers->link);
    for (struct dio_job *job; (job = dio_destination_next_job(hearers->destination, 1));)
        dio_destination_job_done(hearers->destination, job, 1);
    free_spent(hearers->destination);
    dio_destination_destroy(hearers->destination);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    struct hearers hearers;
    start(&hearers);
    hear(&hearers, bytes, size);
    while (size > 0 && bytes[0] < size) {
        uint8_t frame[DIO_FRAME_MAX_BYTES];
        size_t body_size = bytes[0];
        hear(&hearers, frame, frame_of(bytes + 1, body_size, frame));
        bytes += 1 + body_size;
        size -= 1 + body_size;
    }
    dio_client_destroy(hearers.client);
    free(hearers.read.reason);
    dio_server_destroy(hearers.server);
    stop_destination(&hearers);
    return 0;
}

size_t LLVMFuzzerMutate(uint8_t *bytes, size_t size, size_t max_size);

/* `choice` picks among requests and answers that are about the first few fetches. */
static struct dio_message sound_fetch(unsigned choice)
{
    struct dio_stream_id id = {.serial = choice / 2 % 4};
    uint8_t kind = choice / 8 % DIO_FETCH_KINDS;
    if (choice % 2)
        return (struct dio_message){DIO_FETCH, id, "a",
                                    .fetch = {kind, dio_has_payload(&(struct dio_fetch){kind})}};
    return (struct dio_message){DIO_FETCHED, id, .fetched.size_bytes = 100};
}

/* Chance alone does not find a fetch that decodes, so now and then one is added to the input. */
size_t LLVMFuzzerCustomMutator(uint8_t *bytes, size_t size, size_t max_size, unsigned seed)
{
    if (seed % 8 != 0)
        return LLVMFuzzerMutate(bytes, size, max_size);
    struct dio_message message = sound_fetch(seed / 8);
    uint8_t frame[DIO_FRAME_MAX_BYTES];
    size_t body_size = dio_wire_encode(&message, frame) - 12, end = 0;
    while (end < size && bytes[end] < size - end)
        end += 1 + bytes[end];
    if (end + 1 + body_size > max_size)
        return size;
    bytes[end] = (uint8_t)body_size;
    memcpy(bytes + end + 1, frame + 4, body_size);
    return end + 1 + body_size;
}
