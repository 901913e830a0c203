/* The layout of DIO_CACHE. */
#include "core/wire_cache.h"

static void pack_choice(struct dio_packer *packer, uint8_t *choice, unsigned count)
{
    dio_pack_u8(packer, choice);
    dio_pack_require(packer, *choice < count);
}

static void pack_key(struct dio_packer *packer, struct dio_key *key)
{
    dio_pack_u64(packer, &key->high);
    dio_pack_u64(packer, &key->low);
}

static void pack_request(struct dio_packer *packer, struct dio_cache_request *request)
{
    pack_choice(packer, &request->kind, DIO_REQUEST_KINDS);
    dio_pack_bool(packer, &request->has_real_size);
    pack_key(packer, &request->file);
    pack_key(packer, &request->name);
    pack_key(packer, &request->new_name);
    pack_key(packer, &request->removed);
    dio_pack_u64(packer, &request->offset);
    dio_pack_u64(packer, &request->size_bytes);
    dio_pack_u64(packer, &request->time_ns);
    dio_pack_u64(packer, &request->begun_before);
}

static void pack_answer(struct dio_packer *packer, struct dio_cache_answer *answer)
{
    pack_choice(packer, &answer->outcome, DIO_CACHE_OUTCOMES);
    pack_choice(packer, &answer->name_state, DIO_NAME_PRESENT + 1);
    dio_pack_bool(packer, &answer->is_idle);
    dio_pack_bool(packer, &answer->has_waited);
    dio_pack_u16(packer, &answer->error);
    dio_pack_u64(packer, &answer->changes_so_far);
    dio_pack_u64(packer, &answer->offset);
    pack_key(packer, &answer->file);
    dio_pack_u64(packer, &answer->view.size_bytes);
    dio_pack_u64(packer, &answer->view.modified_ns);
    dio_pack_u64(packer, &answer->view.grows_since);
    dio_pack_bool(packer, &answer->view.is_truncated);
    dio_pack_bool(packer, &answer->view.is_removed);
    dio_pack_bool(packer, &answer->view.is_elsewhere);
    dio_pack_bool(packer, &answer->view.is_damaged);
}

void dio_pack_cache_message(struct dio_packer *packer, struct dio_cache_message *message)
{
    pack_choice(packer, &message->topic, DIO_CACHE_TOPICS);
    pack_choice(packer, &message->mode, DIO_CACHE_MODES);
    dio_pack_u16(packer, &message->error);
    dio_pack_u32(packer, &message->count);
    dio_pack_u64(packer, &message->caller);
    if (message->topic == DIO_CACHE_ANSWER)
        pack_answer(packer, &message->answer);
    else if (message->topic == DIO_CACHE_REQUEST || message->topic == DIO_CACHE_LATE_ERROR ||
             message->topic == DIO_CACHE_STAMP)
        pack_request(packer, &message->request);
}
