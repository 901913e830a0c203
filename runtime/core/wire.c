#include "core/wire.h"

#include "core/packer.h"

#include <assert.h>
#include <errno.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    PREFIX_BYTES = 4,
    CHECKSUM_BYTES = 8,
    ERRNO_MAX = 4095,
};

static void code_block_size(struct dio_codec *codec, uint32_t *bytes)
{
    dio_code_u32(codec, bytes);
    dio_code_require(codec, *bytes >= DIO_BLOCK_MIN_BYTES && *bytes <= DIO_BLOCK_MAX_BYTES);
}

/* Keeps positions and durations so far from UINT64_MAX that sums of them cannot wrap. */
static void code_amount(struct dio_codec *codec, uint64_t *amount)
{
    dio_code_u64(codec, amount);
    dio_code_require(codec, *amount <= UINT64_MAX / 8);
}

static void code_stream_id(struct dio_codec *codec, struct dio_stream_id *id)
{
    dio_code_u64(codec, &id->client);
    dio_code_u64(codec, &id->serial);
    dio_code_u32(codec, &id->epoch);
    dio_code_require(codec, id->epoch <= DIO_EPOCH_MAX);
}

static void code_admission(struct dio_codec *codec, struct dio_admission *admission)
{
    dio_code_u32(codec, &admission->magic);
    dio_code_u32(codec, &admission->version);
    dio_code_u64(codec, &admission->identity);
    dio_code_bytes(codec, admission->nonce, sizeof admission->nonce);
    dio_code_bytes(codec, admission->proof, sizeof admission->proof);
}

static void code_hello(struct dio_codec *codec, struct dio_hello *hello)
{
    dio_code_u64(codec, &hello->link);
    code_amount(codec, &hello->timeout_ns);
    dio_code_u32(codec, &hello->streams);
    dio_code_u32(codec, &hello->index);
    dio_code_u8(codec, &hello->privacy);
    dio_code_bool(codec, &hello->remote);
    dio_code_bytes(codec, hello->proof, sizeof hello->proof);
    dio_code_require(codec, hello->index < hello->streams);
    dio_code_require(codec, hello->streams <= DIO_LINK_STREAMS_MAX);
    dio_code_require(codec, hello->privacy <= DIO_PRIVACY_PLAINTEXT);
}

static void code_join(struct dio_codec *codec, struct dio_join *join)
{
    code_amount(codec, &join->timeout_ns);
    dio_code_u32(codec, &join->rank);
    dio_code_u8(codec, &join->ack_mode);
    dio_code_bool(codec, &join->assigned);
    dio_code_require(codec, join->ack_mode <= DIO_ACK_STAGED);
}

static void code_fabric_address(struct dio_codec *codec, struct dio_fabric_address *address)
{
    dio_code_u32(codec, &address->length);
    dio_code_require(codec, address->length <= sizeof address->bytes);
    dio_code_bytes(codec, address->bytes, address->length);
}

static void code_timestamp(struct dio_codec *codec, struct dio_timestamp *time)
{
    dio_code_u64(codec, &time->seconds);
    dio_code_u32(codec, &time->nanoseconds);
    dio_code_require(codec, time->nanoseconds < DIO_SECOND_NS);
}

static void code_metadata(struct dio_codec *codec, struct dio_metadata *metadata)
{
    dio_code_bool(codec, &metadata->has_mode);
    dio_code_bool(codec, &metadata->has_times);
    if (metadata->has_mode)
        dio_code_u16(codec, &metadata->mode);
    if (metadata->has_times) {
        code_timestamp(codec, &metadata->accessed);
        code_timestamp(codec, &metadata->modified);
    }
    dio_code_require(codec, (metadata->mode & ~DIO_MODE_BITS) == 0);
}

static void code_open(struct dio_codec *codec, struct dio_open *open)
{
    code_amount(codec, &open->position);
    code_amount(codec, &open->keep_ns);
    code_amount(codec, &open->lookback_ns);
    dio_code_u32(codec, &open->partial_epoch);
    code_block_size(codec, &open->block_bytes);
    dio_code_bool(codec, &open->data_lost);
    dio_code_bool(codec, &open->withdrawn);
    code_metadata(codec, &open->metadata);
}

static void code_extent(struct dio_codec *codec, struct dio_extent *extent)
{
    code_amount(codec, &extent->position);
    code_amount(codec, &extent->offset);
    dio_code_u64(codec, &extent->checksum);
    dio_code_u64(codec, &extent->address);
    dio_code_u64(codec, &extent->key);
    code_amount(codec, &extent->age_ns);
    dio_code_u32(codec, &extent->length);
    dio_code_u32(codec, &extent->encoded_length);
    dio_code_u8(codec, &extent->direction);
    dio_code_u8(codec, &extent->kind);
    dio_code_u8(codec, &extent->codec);
    dio_code_require(codec, extent->length > 0 && extent->length <= DIO_BLOCK_MAX_BYTES);
    dio_code_require(codec, extent->offset + extent->length <= DIO_FILE_MAX_BYTES);
    dio_code_require(codec, extent->direction == DIO_DIRECTION_PULL);
    dio_code_require(codec, extent->kind == DIO_KIND_BYTES);
    dio_code_require(codec, extent->encoded_length > 0 && extent->encoded_length <= extent->length);
    dio_code_require(codec, (extent->codec == DIO_CODEC_NONE) ==
                                (extent->encoded_length == extent->length));
}

static void code_commit(struct dio_codec *codec, struct dio_commit *commit)
{
    code_amount(codec, &commit->position);
    dio_code_u64(codec, &commit->size_bytes);
    dio_code_u64(codec, &commit->run);
    dio_code_u32(codec, &commit->rank);
    dio_code_u32(codec, &commit->writers);
    dio_code_require(codec, commit->size_bytes <= DIO_FILE_MAX_BYTES);
}

static void code_ack(struct dio_codec *codec, struct dio_ack *ack)
{
    code_amount(codec, &ack->durable);
    code_amount(codec, &ack->staged);
    dio_code_u32(codec, &ack->retired);
}

static void code_failure(struct dio_codec *codec, struct dio_failure *failure)
{
    uint16_t number = (uint16_t)-failure->error;
    dio_code_u16(codec, &number);
    dio_code_require(codec, number <= ERRNO_MAX);
    failure->error = -(int32_t)number;
}

static void code_fetch(struct dio_codec *codec, struct dio_fetch *fetch)
{
    dio_code_u8(codec, &fetch->kind);
    dio_code_u32(codec, &fetch->length);
    code_amount(codec, &fetch->offset);
    dio_code_u64(codec, &fetch->version);
    code_amount(codec, &fetch->read_bytes);
    dio_code_u64(codec, &fetch->address);
    dio_code_u64(codec, &fetch->key);
    dio_code_u64(codec, &fetch->at_most);
    dio_code_u64(codec, &fetch->run);
    dio_code_u32(codec, &fetch->rank);
    code_metadata(codec, &fetch->metadata);
    dio_code_require(codec, fetch->kind < DIO_FETCH_KINDS && fetch->length <= DIO_BLOCK_MAX_BYTES);
    dio_code_require(codec, (fetch->length > 0) == (fetch->kind == DIO_FETCH_BYTES));
}

static void code_fetched(struct dio_codec *codec, struct dio_fetched *fetched)
{
    code_failure(codec, &fetched->failure);
    dio_code_u32(codec, &fetched->length);
    dio_code_u64(codec, &fetched->checksum);
    dio_code_u64(codec, &fetched->version);
    dio_code_u64(codec, &fetched->size_bytes);
    dio_code_u64(codec, &fetched->step);
    dio_code_u32(codec, &fetched->writers);
    dio_code_u32(codec, &fetched->partial_epoch);
    dio_code_u32(codec, &fetched->last_epoch);
    dio_code_require(codec, fetched->length <= DIO_BLOCK_MAX_BYTES);
}

static void code_heartbeat(struct dio_codec *codec, struct dio_heartbeat *heartbeat)
{
    dio_code_u64(codec, &heartbeat->progress);
    dio_code_u8(codec, &heartbeat->obstacle);
    dio_code_bool(codec, &heartbeat->wants_answer);
}

static void code_report(struct dio_codec *codec, struct dio_report *report)
{
    dio_code_u64(codec, &report->destination);
    code_block_size(codec, &report->block_bytes);
    dio_code_u32(codec, &report->clients);
    dio_code_u32(codec, &report->busy_clients);
    dio_code_u32(codec, &report->capacity);
    dio_code_u32(codec, &report->arrivals);
    dio_code_u32(codec, &report->backlog);
}

static void code_throttle(struct dio_codec *codec, struct dio_throttle *throttle)
{
    dio_code_u32(codec, &throttle->max_pulls);
    dio_code_bool(codec, &throttle->phase_aware);
    code_amount(codec, &throttle->max_defer_ns);
    dio_code_require(codec, throttle->max_pulls > 0);
}

static void code_operators(struct dio_codec *codec, struct dio_operators *operators)
{
    dio_code_u8(codec, &operators->intent);
    dio_code_u8(codec, &operators->encoders);
    dio_code_u8(codec, &operators->derivers);
    dio_code_u32(codec, &operators->serial);
    dio_code_require(codec, operators->intent <= DIO_OPERATORS_SHOW);
}

static void code_verdict(struct dio_codec *codec, struct dio_verdict *verdict)
{
    code_failure(codec, &verdict->failure);
    dio_code_u32(codec, &verdict->serial);
    dio_code_bool(codec, &verdict->decodes);
}

static void code_status(struct dio_codec *codec, struct dio_status *status)
{
    struct dio_server_stats *stats = &status->stats;
    uint64_t *const counters[] = {
        &stats->clients,
        &stats->busy_clients,
        &stats->streams,
        &stats->requests,
        &stats->empty,
        &stats->pending,
        &stats->full,
        &stats->quarantined,
        &stats->bytes_pulled,
        &stats->bytes_sent,
        &stats->bytes_delivered,
        &stats->streams_committed,
        &stats->streams_failed,
        &stats->streams_rewound,
        &stats->pulls_failed,
        &stats->fabric_reopens,
        &stats->links_lost,
        &stats->pull_busy_ns,
        &stats->uplink_busy_ns,
        &status->uptime_ns,
        &status->pull_bytes_per_s,
        &status->delivery_bytes_per_s,
        &status->refusals,
        &stats->deferred_streams,
        &stats->bytes_pushed,
        &status->operators.bytes_before_encoding,
        &status->operators.bytes_after_encoding,
        &status->operators.encodings_failed,
        &status->operators.operators_failing,
    };
    for (size_t i = 0; i < DIO_COUNT(counters); i++)
        dio_code_u64(codec, counters[i]);
    code_report(codec, &status->report);
    code_throttle(codec, &status->throttle);
    dio_code_bool(codec, &status->master);
    dio_code_bool(codec, &status->settled);
    dio_code_bool(codec, &status->destination_up);
}

static void code_fields(struct dio_codec *codec, struct dio_message *message)
{
    switch (message->type) {
    case DIO_CHALLENGE:
    case DIO_PROOF:
    case DIO_ADMITTED:
        code_admission(codec, &message->admission);
        break;
    case DIO_JOIN:
        code_join(codec, &message->join);
        break;
    case DIO_WELCOME:
        code_block_size(codec, &message->welcome.block_bytes);
        code_fabric_address(codec, &message->welcome.address);
        break;
    case DIO_ATTACH:
        code_fabric_address(codec, &message->attach);
        break;
    case DIO_OPEN:
        code_open(codec, &message->open);
        break;
    case DIO_EXTENT:
        code_extent(codec, &message->extent);
        break;
    case DIO_COMMIT:
        code_commit(codec, &message->commit);
        break;
    case DIO_ACK:
        code_ack(codec, &message->ack);
        break;
    case DIO_REFUSED:
    case DIO_RELAYED:
    case DIO_REWIND:
    case DIO_RESULT:
        code_failure(codec, &message->failure);
        break;
    case DIO_HEARTBEAT:
        code_heartbeat(codec, &message->heartbeat);
        break;
    case DIO_LEAVE:
        dio_code_bool(codec, &message->leave.closing);
        break;
    case DIO_REPORT:
        code_report(codec, &message->report);
        break;
    case DIO_SHED:
        dio_code_u32(codec, &message->shed.clients);
        break;
    case DIO_STATUS:
        code_status(codec, &message->status);
        break;
    case DIO_THROTTLE:
        code_throttle(codec, &message->throttle);
        break;
    case DIO_PHASE:
        dio_code_bool(codec, &message->phase.hold_pulls);
        break;
    case DIO_FETCH:
        code_fetch(codec, &message->fetch);
        break;
    case DIO_FETCHED:
        code_fetched(codec, &message->fetched);
        break;
    case DIO_OPERATORS:
        code_operators(codec, &message->operators);
        break;
    case DIO_VERDICT:
        code_verdict(codec, &message->verdict);
        break;
    case DIO_LINK:
        code_hello(codec, &message->hello);
        break;
    case DIO_TURN:
        code_amount(codec, &message->turn);
        break;
    default:
        break;
    }
}

/* A decoder ignores what follows the text, which leaves room for optional fields. */
static void code_message(struct dio_codec *codec, struct dio_message *message)
{
    uint16_t type = (uint16_t)message->type;
    dio_code_u16(codec, &type);
    dio_code_require(codec, type >= DIO_CHALLENGE && type < DIO_MESSAGE_TYPES_END);
    if (codec->failed)
        return;
    message->type = (enum dio_message_type)type;
    if ((type >= DIO_OPEN && type <= DIO_RESULT) || type == DIO_FETCH || type == DIO_FETCHED)
        code_stream_id(codec, &message->stream);
    code_fields(codec, message);
    dio_code_text(codec, &message->text, DIO_NAME_MAX_BYTES);
}

static void code_size(struct dio_codec *codec, uint16_t *size)
{
    uint16_t inverse = (uint16_t) ~*size;
    dio_code_u16(codec, size);
    dio_code_u16(codec, &inverse);
    dio_code_require(codec, (*size ^ inverse) == UINT16_MAX);
    dio_code_require(codec, *size >= PREFIX_BYTES + CHECKSUM_BYTES && *size <= DIO_FRAME_MAX_BYTES);
}

size_t dio_wire_encode(const struct dio_message *message, uint8_t frame[DIO_FRAME_MAX_BYTES])
{
    struct dio_message copy = *message;
    struct dio_codec body = {.output = frame, .size = DIO_FRAME_MAX_BYTES, .used = PREFIX_BYTES};
    code_message(&body, &copy);

    uint16_t size = (uint16_t)(body.used + CHECKSUM_BYTES);
    code_size(&(struct dio_codec){.output = frame, .size = PREFIX_BYTES}, &size);
    uint64_t checksum = XXH3_64bits(frame, body.used);
    dio_code_u64(&body, &checksum);
    assert(!body.failed);
    return size;
}

int dio_wire_decode(const uint8_t *bytes, size_t size, struct dio_message *message)
{
    if (size < PREFIX_BYTES)
        return 0;
    uint16_t frame_size = 0;
    struct dio_codec body = {.input = bytes, .size = size};
    code_size(&body, &frame_size);
    if (body.failed)
        return -EPROTO;
    if (size < frame_size)
        return 0;

    body.size = (size_t)frame_size - CHECKSUM_BYTES;
    uint64_t checksum = 0;
    dio_code_u64(&(struct dio_codec){.input = bytes + body.size, .size = CHECKSUM_BYTES},
                 &checksum);
    dio_code_require(&body, checksum == XXH3_64bits(bytes, body.size));
    *message = (struct dio_message){0};
    code_message(&body, message);
    return body.failed ? -EPROTO : frame_size;
}
