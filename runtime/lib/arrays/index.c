#include "arrays/index.h"

#include "base/checksum.h"
#include "base/error.h"
#include "core/name.h"
#include "core/packer.h"

#include <assert.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "elements are stored as they lie");

#define MAGIC 0x5941525241545244U /* "DRTARRAY" */

enum {
    VERSION = 1,
    TRAILER_BYTES = 24,
    ENTRY_FIXED_MAX_BYTES = 1024,
    FIRST_READ_BYTES = 16 << 10, /* holds most indexes, so that one read finds and brings it */
    USUAL_CHUNK_BYTES = 1 << 20,
};

struct trailer {
    uint64_t checksum;
    uint32_t index_bytes, version;
    uint64_t magic;
};

static bool is_good_name(const char *name)
{
    return name && strlen(name) <= DIO_VARIABLE_NAME_MAX_BYTES && dio_name_is_normal(name);
}

static int refuse_name(const char *what, const char *name)
{
    return dio_fail(-EINVAL,
                    "'%.255s' is no name for %s: it takes 1 to 255 bytes, and slashes only between "
                    "parts other than '.' and '..'",
                    name ? name : "", what);
}

static int check_box(const struct dio_entry *entry)
{
    const struct dio_box *box = &entry->box;
    const char *name = entry->variable;
    if (entry->type == DART_TEXT)
        return dio_fail(-EINVAL, "%s: only attributes can be text", name);
    struct dio_box whole = dio_box_make(box->ndim, NULL, entry->shape);
    bool overflows = dio_box_volume(&whole) > INT64_MAX / dio_type_bytes(entry->type);
    for (int d = 0; d < box->ndim; d++)
        overflows |= entry->shape[d] > INT64_MAX;
    if (overflows)
        return dio_fail(-EOVERFLOW, "%s: the size of the shape %s overflows 63 bits of bytes", name,
                        dio_format_dims(box->ndim, entry->shape).text);
    if (dio_box_overhang(box, entry->shape) >= 0)
        return dio_fail(-EINVAL, "%s: the box with start %s and count %s is outside the shape %s",
                        name, dio_format_dims(box->ndim, box->start).text,
                        dio_format_dims(box->ndim, box->count).text,
                        dio_format_dims(box->ndim, entry->shape).text);
    return 0;
}

static int check_attribute(const struct dio_entry *entry)
{
    if (!is_good_name(entry->name))
        return refuse_name("an attribute", entry->name);
    if (entry->count > DIO_ATTRIBUTE_MAX_BYTES / dio_type_bytes(entry->type))
        return dio_fail(-E2BIG, "the attribute %s is larger than 32 KiB", entry->name);
    if (!entry->values && entry->count > 0)
        return dio_fail(-EINVAL, "the values of the attribute %s are NULL", entry->name);
    return 0;
}

int dio_entry_check(const struct dio_entry *entry)
{
    bool of_the_step = entry->kind == DIO_ENTRY_ATTRIBUTE && entry->variable && !entry->variable[0];
    if (!of_the_step && !is_good_name(entry->variable))
        return refuse_name("a variable", entry->variable);
    if (dio_type_bytes(entry->type) == 0)
        return dio_fail(-EINVAL, "%s: %d is no dart_type", entry->variable, (int)entry->type);
    return entry->kind == DIO_ENTRY_BOX ? check_box(entry) : check_attribute(entry);
}

bool dio_entry_is_box_of(const struct dio_entry *entry, const char *variable)
{
    return entry->kind == DIO_ENTRY_BOX && strcmp(entry->variable, variable) == 0;
}

static void pack_box(struct dio_packer *packer, struct dio_entry *entry)
{
    uint8_t ndim = (uint8_t)entry->box.ndim;
    dio_pack_u8(packer, &ndim);
    dio_pack_require(packer, ndim <= DART_MAX_DIMS);
    entry->box.ndim = packer->failed ? 0 : ndim;
    for (int d = 0; d < entry->box.ndim; d++) {
        dio_pack_u64(packer, &entry->shape[d]);
        dio_pack_u64(packer, &entry->box.start[d]);
        dio_pack_u64(packer, &entry->box.count[d]);
    }
    dio_pack_u64(packer, &entry->offset);
}

static void pack_attribute(struct dio_packer *packer, struct dio_entry *entry)
{
    dio_pack_text(packer, &entry->name, DIO_VARIABLE_NAME_MAX_BYTES);
    dio_pack_u64(packer, &entry->count);
    size_t size = entry->count * dio_type_bytes(entry->type);
    dio_pack_require(packer, entry->count <= DIO_ATTRIBUTE_MAX_BYTES &&
                                 size <= packer->size - packer->used);
    if (packer->failed)
        return;
    if (packer->input)
        entry->values = packer->input + packer->used;
    else if (size > 0)
        memcpy(packer->output + packer->used, entry->values, size);
    packer->used += size;
}

static void pack_entry(struct dio_packer *packer, struct dio_entry *entry)
{
    uint8_t kind = (uint8_t)entry->kind, type = (uint8_t)entry->type;
    dio_pack_u8(packer, &kind);
    dio_pack_u8(packer, &type);
    dio_pack_require(packer, kind >= DIO_ENTRY_BOX && kind <= DIO_ENTRY_NOTE);
    entry->kind = (enum dio_entry_kind)kind;
    entry->type = (dart_type)type;
    dio_pack_text(packer, &entry->variable, DIO_VARIABLE_NAME_MAX_BYTES);
    if (kind == DIO_ENTRY_BOX)
        pack_box(packer, entry);
    else
        pack_attribute(packer, entry);
}

static void pack_trailer(struct dio_packer *packer, struct trailer *trailer)
{
    dio_pack_u64(packer, &trailer->checksum);
    dio_pack_u32(packer, &trailer->index_bytes);
    dio_pack_u32(packer, &trailer->version);
    dio_pack_u64(packer, &trailer->magic);
}

static int make_room(struct dio_index *index, size_t size, struct dio_packer *packer)
{
    if (index->capacity - index->size < size) {
        size_t capacity = 2 * index->size + size;
        uint8_t *grown = realloc(index->bytes, capacity);
        if (!grown)
            return dio_fail(-ENOMEM, "out of memory");
        index->bytes = grown;
        index->capacity = capacity;
    }
    *packer =
        (struct dio_packer){.output = index->bytes, .size = index->capacity, .used = index->size};
    return 0;
}

int dio_index_add(struct dio_index *index, const struct dio_entry *entry)
{
    struct dio_packer packer = {0};
    int error = make_room(index, ENTRY_FIXED_MAX_BYTES + entry->count * dio_type_bytes(entry->type),
                          &packer);
    if (error)
        return error;
    struct dio_entry copy = *entry;
    pack_entry(&packer, &copy);
    assert(!packer.failed);
    if (packer.used > DIO_INDEX_MAX_BYTES)
        return dio_fail(-E2BIG,
                        "a stream's boxes and attributes take more than 16 MiB to describe");
    index->size = packer.used;
    return 0;
}

int dio_index_seal(struct dio_index *index)
{
    struct dio_packer packer = {0};
    int error = make_room(index, TRAILER_BYTES, &packer);
    if (error)
        return error;
    pack_trailer(&packer, &(struct trailer){dio_checksum(index->bytes, index->size),
                                            (uint32_t)index->size, VERSION, MAGIC});
    index->size = packer.used;
    return 0;
}

bool dio_index_next(const struct dio_index *index, size_t *position, struct dio_entry *entry)
{
    if (*position >= index->size)
        return false;
    struct dio_packer packer = {.input = index->bytes, .size = index->size, .used = *position};
    *entry = (struct dio_entry){0};
    pack_entry(&packer, entry);
    if (!packer.failed)
        *position = packer.used;
    return !packer.failed;
}

static bool is_sound(const struct dio_index *index, uint64_t elements_end)
{
    size_t position = 0;
    for (struct dio_entry entry; dio_index_next(index, &position, &entry);) {
        if (dio_entry_check(&entry) != 0)
            return false;
        uint64_t size = dio_box_volume(&entry.box) * dio_type_bytes(entry.type);
        if (entry.kind == DIO_ENTRY_BOX &&
            (entry.offset > elements_end || size > elements_end - entry.offset))
            return false;
    }
    return position == index->size;
}

static struct trailer trailer_of(const struct dio_tail *tail)
{
    struct trailer trailer = {0};
    if (tail->size >= TRAILER_BYTES)
        pack_trailer(&(struct dio_packer){.input = tail->bytes,
                                          .size = tail->size,
                                          .used = tail->size - TRAILER_BYTES},
                     &trailer);
    return trailer;
}

static bool has_room_for_index(const struct dio_tail *tail, const struct trailer *trailer)
{
    return trailer->index_bytes <= dio_min(DIO_INDEX_MAX_BYTES, tail->file_bytes - TRAILER_BYTES);
}

/* The destination reads and checks whole chunks. Arrays often fill a whole number of those, and the
 * last of them is then not worth reading for the chance that the index begins there. */
static size_t first_read_bytes(uint64_t file_bytes)
{
    uint64_t past_chunk_bytes = file_bytes % USUAL_CHUNK_BYTES;
    if (file_bytes < TRAILER_BYTES)
        return 0;
    return dio_min(past_chunk_bytes < TRAILER_BYTES ? file_bytes : past_chunk_bytes,
                   FIRST_READ_BYTES);
}

size_t dio_index_tail_bytes(const struct dio_tail *tail)
{
    if (tail->size == 0)
        return first_read_bytes(tail->file_bytes);
    struct trailer trailer = trailer_of(tail);
    bool is_plausible =
        trailer.magic == MAGIC && trailer.version == VERSION && has_room_for_index(tail, &trailer);
    return dio_max(tail->size, is_plausible ? trailer.index_bytes + TRAILER_BYTES : 0);
}

int dio_index_parse(const struct dio_tail *tail, struct dio_index *index)
{
    *index = (struct dio_index){0};
    struct trailer trailer = trailer_of(tail);
    if (trailer.magic != MAGIC)
        return 0;
    if (trailer.version != VERSION)
        return dio_fail(-EPROTONOSUPPORT,
                        "its arrays are of format %" PRIu32 ", and this release reads %d",
                        trailer.version, VERSION);
    size_t size = trailer.index_bytes;
    if (!has_room_for_index(tail, &trailer) || size > tail->size - TRAILER_BYTES)
        return dio_fail(-EBADMSG, "the index of its arrays is damaged");
    struct dio_index stored = {tail->bytes + tail->size - TRAILER_BYTES - size, size};
    if (dio_checksum(stored.bytes, size) != trailer.checksum ||
        !is_sound(&stored, tail->file_bytes - TRAILER_BYTES - size))
        return dio_fail(-EBADMSG, "the index of its arrays is damaged");
    uint8_t *copy = malloc(size + 1);
    if (!copy)
        return dio_fail(-ENOMEM, "out of memory");
    *index = (struct dio_index){memcpy(copy, stored.bytes, size), size, size};
    return 0;
}

int dio_index_load(struct dio_source file, uint64_t file_bytes, struct dio_index *index)
{
    *index = (struct dio_index){0};
    struct dio_tail tail = {.file_bytes = file_bytes};
    int error = 0;
    for (size_t size; !error && (size = dio_index_tail_bytes(&tail)) > tail.size;) {
        free(tail.bytes);
        tail = (struct dio_tail){malloc(size), size, file_bytes};
        if (!tail.bytes)
            return dio_fail(-ENOMEM, "out of memory");
        error = file.read(file.context, tail.bytes, size, file_bytes - size);
    }
    error = error ? error : dio_index_parse(&tail, index);
    free(tail.bytes);
    return error;
}
