#include "core/wire.h"

#include "core/packer.h"
#include "core/wire_cache.h"

#include <assert.h>
#include <errno.h>

#define XXH_INLINE_ALL
#include <xxhash.h>

enum {
    PREFIX_BYTES = 4,
    CHECKSUM_BYTES = 8,
    ERRNO_MAX = 4095,
};

static void pack_block_size(struct dio_packer *packer, uint32_t *bytes)
{
    dio_pack_u32(packer, bytes);
    dio_pack_require(packer, *bytes >= DIO_BLOCK_MIN_BYTES && *bytes <= DIO_BLOCK_MAX_BYTES);
}

/* Keeps positions and durations so far from UINT64_MAX that sums of them cannot wrap. */
static void pack_amount(struct dio_packer *packer, uint64_t *amount)
{
    dio_pack_u64(packer, amount);
    dio_pack_require(packer, *amount <= UINT64_MAX / 8);
}

static void pack_stream_id(struct dio_packer *packer, struct dio_stream_id *id)
{
    dio_pack_u64(packer, &id->client);
    dio_pack_u64(packer, &id->serial);
    dio_pack_u32(packer, &id->epoch);
    dio_pack_require(packer, id->epoch <= DIO_EPOCH_MAX);
}

static void pack_admission(struct dio_packer *packer, struct dio_admission *admission)
{
    dio_pack_u32(packer, &admission->magic);
    dio_pack_u32(packer, &admission->version);
    dio_pack_u64(packer, &admission->identity);
    dio_pack_bytes(packer, admission->nonce, sizeof admission->nonce);
    dio_pack_bytes(packer, admission->proof, sizeof admission->proof);
}

static void pack_hello(struct dio_packer *packer, struct dio_hello *hello)
{
    dio_pack_u64(packer, &hello->link);
    pack_amount(packer, &hello->timeout_ns);
    dio_pack_u32(packer, &hello->streams);
    dio_pack_u32(packer, &hello->index);
    dio_pack_u8(packer, &hello->privacy);
    dio_pack_bool(packer, &hello->remote);
    dio_pack_bytes(packer, hello->proof, sizeof hello->proof);
    dio_pack_require(packer, hello->index < hello->streams);
    dio_pack_require(packer, hello->streams <= DIO_LINK_STREAMS_MAX);
    dio_pack_require(packer, hello->privacy <= DIO_PRIVACY_PLAINTEXT);
}

static void pack_join(struct dio_packer *packer, struct dio_join *join)
{
    pack_amount(packer, &join->timeout_ns);
    dio_pack_u32(packer, &join->rank);
    dio_pack_u8(packer, &join->ack_mode);
    dio_pack_bool(packer, &join->assigned);
    dio_pack_require(packer, join->ack_mode <= DIO_ACK_STAGED);
}

static void pack_fabric_address(struct dio_packer *packer, struct dio_fabric_address *address)
{
    dio_pack_u32(packer, &address->length);
    dio_pack_require(packer, address->length <= sizeof address->bytes);
    dio_pack_bytes(packer, address->bytes, address->length);
}

static void pack_welcome(struct dio_packer *packer, struct dio_welcome *welcome)
{
    pack_block_size(packer, &welcome->block_bytes);
    pack_fabric_address(packer, &welcome->address);
}

static void pack_attach(struct dio_packer *packer, struct dio_attach *attach)
{
    pack_fabric_address(packer, &attach->endpoint);
    dio_pack_u64(packer, &attach->address);
    dio_pack_u64(packer, &attach->key);
}

static void pack_share(struct dio_packer *packer, struct dio_share *share)
{
    pack_amount(packer, &share->log_start);
    pack_amount(packer, &share->log_bytes);
    dio_pack_u32(packer, &share->token);
    dio_pack_require(packer, share->log_start % sizeof(uint64_t) == 0 && share->token != 0);
}

static void pack_timestamp(struct dio_packer *packer, struct dio_timestamp *time)
{
    dio_pack_u64(packer, &time->seconds);
    dio_pack_u32(packer, &time->nanoseconds);
    dio_pack_require(packer, time->nanoseconds < DIO_SECOND_NS);
}

static void pack_metadata(struct dio_packer *packer, struct dio_metadata *metadata)
{
    dio_pack_bool(packer, &metadata->has_mode);
    dio_pack_bool(packer, &metadata->has_times);
    if (metadata->has_mode) {
        dio_pack_u16(packer, &metadata->mode);
        dio_pack_u64(packer, &metadata->group_tag);
    }
    if (metadata->has_times) {
        pack_timestamp(packer, &metadata->accessed);
        pack_timestamp(packer, &metadata->modified);
    }
    dio_pack_require(packer, (metadata->mode & ~DIO_MODE_BITS) == 0);
}

static void pack_writer(struct dio_packer *packer, struct dio_writer *writer)
{
    dio_pack_u64(packer, &writer->run);
    dio_pack_u32(packer, &writer->rank);
    dio_pack_u32(packer, &writer->writers);
    dio_pack_bool(packer, &writer->is_copy);
    pack_amount(packer, &writer->run_order);
    dio_pack_u64(packer, &writer->lineage.previous_end);
    dio_pack_u64(packer, &writer->lineage.settled_end);
}

static void pack_open(struct dio_packer *packer, struct dio_open *open)
{
    pack_amount(packer, &open->position);
    pack_amount(packer, &open->keep_ns);
    dio_pack_u32(packer, &open->partial_epoch);
    pack_block_size(packer, &open->block_bytes);
    dio_pack_bool(packer, &open->may_have_committed);
    dio_pack_bool(packer, &open->data_lost);
    dio_pack_bool(packer, &open->withdrawn);
    dio_pack_bool(packer, &open->takes_prefix);
    pack_metadata(packer, &open->metadata);
    pack_writer(packer, &open->writer);
}

static void pack_extent(struct dio_packer *packer, struct dio_extent *extent)
{
    pack_amount(packer, &extent->position);
    pack_amount(packer, &extent->offset);
    dio_pack_u64(packer, &extent->checksum);
    dio_pack_u64(packer, &extent->address);
    dio_pack_u64(packer, &extent->key);
    pack_amount(packer, &extent->age_ns);
    dio_pack_u32(packer, &extent->length);
    dio_pack_u32(packer, &extent->encoded_length);
    dio_pack_u8(packer, &extent->direction);
    dio_pack_u8(packer, &extent->kind);
    dio_pack_u8(packer, &extent->codec);
    dio_pack_require(packer, extent->length > 0 && extent->length <= DIO_BLOCK_MAX_BYTES);
    dio_pack_require(packer, extent->offset + extent->length <= DIO_FILE_MAX_BYTES);
    dio_pack_require(packer, extent->direction == DIO_DIRECTION_PULL);
    dio_pack_require(packer, extent->kind == DIO_KIND_BYTES);
    dio_pack_require(packer,
                     extent->encoded_length > 0 && extent->encoded_length <= extent->length);
    dio_pack_require(packer, (extent->codec == DIO_CODEC_NONE) ==
                                 (extent->encoded_length == extent->length));
}

static void pack_commit(struct dio_packer *packer, struct dio_commit *commit)
{
    pack_amount(packer, &commit->position);
    dio_pack_u64(packer, &commit->size_bytes);
    dio_pack_require(packer, commit->size_bytes <= DIO_FILE_MAX_BYTES);
}

static void pack_ack(struct dio_packer *packer, struct dio_ack *ack)
{
    pack_amount(packer, &ack->durable);
    pack_amount(packer, &ack->staged);
    dio_pack_u32(packer, &ack->retired);
}

static void pack_failure(struct dio_packer *packer, struct dio_failure *failure)
{
    uint16_t number = (uint16_t)-failure->error;
    dio_pack_u16(packer, &number);
    dio_pack_require(packer, number <= ERRNO_MAX);
    failure->error = -(int32_t)number;
}

static void pack_follow(struct dio_packer *packer, struct dio_follow *follow)
{
    pack_amount(packer, &follow->wait_ns);
    pack_amount(packer, &follow->waited_ns);
    dio_pack_u8(packer, &follow->writers);
    dio_pack_bool(packer, &follow->presumes_dead);
    dio_pack_require(packer, follow->writers <= DIO_WRITERS_EXITED);
}

static void pack_fetch(struct dio_packer *packer, struct dio_fetch *fetch)
{
    dio_pack_u8(packer, &fetch->kind);
    dio_pack_u32(packer, &fetch->length);
    pack_amount(packer, &fetch->offset);
    dio_pack_u64(packer, &fetch->version);
    pack_amount(packer, &fetch->read_bytes);
    dio_pack_u64(packer, &fetch->address);
    dio_pack_u64(packer, &fetch->key);
    dio_pack_u64(packer, &fetch->at_most);
    dio_pack_u64(packer, &fetch->run);
    dio_pack_u32(packer, &fetch->rank);
    pack_metadata(packer, &fetch->metadata);
    if (fetch->kind == DIO_FETCH_DIGEST || fetch->kind == DIO_FETCH_LATEST_STEP)
        pack_writer(packer, &fetch->writer);
    if (fetch->kind == DIO_FETCH_LOCATE)
        dio_pack_bytes(packer, fetch->query, sizeof fetch->query);
    if (fetch->kind == DIO_FETCH_NEXT_STEP)
        pack_follow(packer, &fetch->follow);
    dio_pack_require(packer, fetch->kind < DIO_FETCH_KINDS && fetch->length <= DIO_BLOCK_MAX_BYTES);
    dio_pack_require(packer, (fetch->length > 0) == dio_has_payload(fetch));
}

static void pack_fetched(struct dio_packer *packer, struct dio_fetched *fetched)
{
    pack_failure(packer, &fetched->failure);
    dio_pack_u32(packer, &fetched->length);
    dio_pack_u64(packer, &fetched->checksum);
    dio_pack_u64(packer, &fetched->version);
    dio_pack_u64(packer, &fetched->size_bytes);
    dio_pack_u64(packer, &fetched->step);
    dio_pack_u32(packer, &fetched->writers);
    dio_pack_u32(packer, &fetched->partial_epoch);
    dio_pack_u32(packer, &fetched->last_epoch);
    dio_pack_u8(packer, &fetched->next);
    dio_pack_bool(packer, &fetched->is_unattended);
    dio_pack_require(packer,
                     fetched->length <= DIO_BLOCK_MAX_BYTES && fetched->next <= DIO_NEXT_DIED);
}

static void pack_heartbeat(struct dio_packer *packer, struct dio_heartbeat *heartbeat)
{
    dio_pack_u64(packer, &heartbeat->progress);
    dio_pack_u8(packer, &heartbeat->obstacle);
    dio_pack_bool(packer, &heartbeat->wants_answer);
}

static void pack_leave(struct dio_packer *packer, struct dio_leave *leave)
{
    dio_pack_bool(packer, &leave->closing);
    dio_pack_bool(packer, &leave->server_stays);
}

static void pack_report(struct dio_packer *packer, struct dio_report *report)
{
    dio_pack_u64(packer, &report->destination);
    pack_block_size(packer, &report->block_bytes);
    dio_pack_u32(packer, &report->clients);
    dio_pack_u32(packer, &report->busy_clients);
    dio_pack_u32(packer, &report->capacity);
    dio_pack_u32(packer, &report->arrivals);
    dio_pack_u32(packer, &report->backlog);
}

static void pack_throttle(struct dio_packer *packer, struct dio_throttle *throttle)
{
    dio_pack_u32(packer, &throttle->max_pulls);
    dio_pack_bool(packer, &throttle->phase_aware);
    pack_amount(packer, &throttle->max_defer_ns);
    dio_pack_require(packer, throttle->max_pulls > 0);
}

static void pack_operators(struct dio_packer *packer, struct dio_operators *operators)
{
    dio_pack_u8(packer, &operators->intent);
    dio_pack_u8(packer, &operators->encoders);
    dio_pack_u8(packer, &operators->derivers);
    dio_pack_u32(packer, &operators->serial);
    dio_pack_require(packer, operators->intent <= DIO_OPERATORS_SHOW);
}

static void pack_verdict(struct dio_packer *packer, struct dio_verdict *verdict)
{
    pack_failure(packer, &verdict->failure);
    dio_pack_u32(packer, &verdict->serial);
    dio_pack_bool(packer, &verdict->decodes);
}

static void pack_status(struct dio_packer *packer, struct dio_status *status)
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
        &stats->bytes_offloaded,
        &status->operators.bytes_before_encoding,
        &status->operators.bytes_after_encoding,
        &status->operators.encodings_failed,
        &status->operators.operators_failing,
    };
    for (size_t i = 0; i < DIO_COUNT(counters); i++)
        dio_pack_u64(packer, counters[i]);
    pack_report(packer, &status->report);
    pack_throttle(packer, &status->throttle);
    dio_pack_bool(packer, &status->master);
    dio_pack_bool(packer, &status->settled);
    dio_pack_bool(packer, &status->destination_up);
}

static void pack_fields(struct dio_packer *packer, struct dio_message *message)
{
    switch (message->type) {
    case DIO_CHALLENGE:
    case DIO_PROOF:
    case DIO_ADMITTED:
        pack_admission(packer, &message->admission);
        break;
    case DIO_JOIN:
        pack_join(packer, &message->join);
        break;
    case DIO_WELCOME:
        pack_welcome(packer, &message->welcome);
        break;
    case DIO_ATTACH:
        pack_attach(packer, &message->attach);
        break;
    case DIO_SHARE:
        pack_share(packer, &message->share);
        break;
    case DIO_OPEN:
        pack_open(packer, &message->open);
        break;
    case DIO_EXTENT:
        pack_extent(packer, &message->extent);
        break;
    case DIO_COMMIT:
        pack_commit(packer, &message->commit);
        break;
    case DIO_ACK:
        pack_ack(packer, &message->ack);
        break;
    case DIO_REFUSED:
    case DIO_RELAYED:
    case DIO_REWIND:
    case DIO_RESULT:
        pack_failure(packer, &message->failure);
        break;
    case DIO_HEARTBEAT:
        pack_heartbeat(packer, &message->heartbeat);
        break;
    case DIO_LEAVE:
        pack_leave(packer, &message->leave);
        break;
    case DIO_REPORT:
        pack_report(packer, &message->report);
        break;
    case DIO_SHED:
        dio_pack_u32(packer, &message->shed.clients);
        break;
    case DIO_STATUS:
        pack_status(packer, &message->status);
        break;
    case DIO_THROTTLE:
        pack_throttle(packer, &message->throttle);
        break;
    case DIO_PHASE:
        dio_pack_bool(packer, &message->phase.hold_pulls);
        break;
    case DIO_FETCH:
        pack_fetch(packer, &message->fetch);
        break;
    case DIO_FETCHED:
        pack_fetched(packer, &message->fetched);
        break;
    case DIO_OPERATORS:
        pack_operators(packer, &message->operators);
        break;
    case DIO_VERDICT:
        pack_verdict(packer, &message->verdict);
        break;
    case DIO_LINK:
        pack_hello(packer, &message->hello);
        break;
    case DIO_PERMIT:
        pack_amount(packer, &message->turn);
        break;
    default:
        break;
    }
}

/* A decoder ignores what follows the text, which leaves room for optional fields. */
static void pack_message(struct dio_packer *packer, struct dio_message *message)
{
    uint16_t type = (uint16_t)message->type;
    dio_pack_u16(packer, &type);
    dio_pack_require(packer, type >= DIO_CHALLENGE && type < DIO_MESSAGE_TYPES_END);
    if (packer->failed)
        return;
    message->type = (enum dio_message_type)type;
    if ((type >= DIO_OPEN && type <= DIO_RESULT) || type == DIO_FETCH || type == DIO_FETCHED)
        pack_stream_id(packer, &message->stream);
    if (type == DIO_CACHE)
        dio_pack_cache_message(packer, &message->cache);
    else
        pack_fields(packer, message);
    dio_pack_text(packer, &message->text, DIO_NAME_MAX_BYTES);
}

static void pack_size(struct dio_packer *packer, uint16_t *size)
{
    uint16_t inverse = (uint16_t) ~*size;
    dio_pack_u16(packer, size);
    dio_pack_u16(packer, &inverse);
    dio_pack_require(packer, (*size ^ inverse) == UINT16_MAX);
    dio_pack_require(packer,
                     *size >= PREFIX_BYTES + CHECKSUM_BYTES && *size <= DIO_FRAME_MAX_BYTES);
}

size_t dio_wire_encode(const struct dio_message *message, uint8_t frame[DIO_FRAME_MAX_BYTES])
{
    struct dio_message copy = *message;
    struct dio_packer body = {.output = frame, .size = DIO_FRAME_MAX_BYTES, .used = PREFIX_BYTES};
    pack_message(&body, &copy);

    uint16_t size = (uint16_t)(body.used + CHECKSUM_BYTES);
    pack_size(&(struct dio_packer){.output = frame, .size = PREFIX_BYTES}, &size);
    uint64_t checksum = XXH3_64bits(frame, body.used);
    dio_pack_u64(&body, &checksum);
    assert(!body.failed);
    return size;
}

int dio_wire_decode(const uint8_t *bytes, size_t size, struct dio_message *message)
{
    if (size < PREFIX_BYTES)
        return 0;
    uint16_t frame_size = 0;
    struct dio_packer body = {.input = bytes, .size = size};
    pack_size(&body, &frame_size);
    if (body.failed)
        return -EPROTO;
    if (size < frame_size)
        return 0;

    body.size = (size_t)frame_size - CHECKSUM_BYTES;
    uint64_t checksum = 0;
    dio_pack_u64(&(struct dio_packer){.input = bytes + body.size, .size = CHECKSUM_BYTES},
                 &checksum);
    dio_pack_require(&body, checksum == XXH3_64bits(bytes, body.size));
    *message = (struct dio_message){0};
    pack_message(&body, message);
    return body.failed ? -EPROTO : frame_size;
}
