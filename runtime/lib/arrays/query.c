#include "arrays/query.h"

#include "base/checksum.h"
#include "core/packer.h"

#include <assert.h>
#include <stdio.h>
#include <string.h>

struct dio_query dio_query_boxes(const char *variable, const struct dio_box *region)
{
    return (struct dio_query){DIO_QUERY_BOXES, (uint32_t)dio_checksum(variable, strlen(variable)),
                              .region = region ? *region : (struct dio_box){0}};
}

struct dio_query dio_query_attribute(const char *variable, const char *attribute)
{
    char names[2 * DIO_VARIABLE_NAME_MAX_BYTES + sizeof "//"];
    snprintf(names, sizeof names, "%s//%s", variable, attribute ? attribute : "");
    return (struct dio_query){DIO_QUERY_ATTRIBUTE, (uint32_t)dio_checksum(names, strlen(names))};
}

bool dio_query_touches(const struct dio_box *region, const struct dio_box *box)
{
    return region->ndim == 0 || (region->ndim == box->ndim && dio_box_intersect(region, box, NULL));
}

static bool pack_query(struct dio_packer packer, struct dio_query *query)
{
    uint8_t kind = (uint8_t)query->kind;
    dio_pack_u8(&packer, &kind);
    dio_pack_require(&packer, kind <= DIO_QUERY_ATTRIBUTE);
    query->kind = (enum dio_query_kind)kind;
    dio_pack_u32(&packer, &query->key);
    dio_pack_u32(&packer, &query->first_rank);
    dio_pack_box(&packer, &query->region);
    return !packer.failed;
}

void dio_query_encode(const struct dio_query *query, uint8_t bytes[DIO_QUERY_BYTES])
{
    memset(bytes, 0, DIO_QUERY_BYTES);
    struct dio_packer packer = {.output = bytes, .size = DIO_QUERY_BYTES};
    struct dio_query copy = *query;
    if (!pack_query(packer, &copy))
        pack_query(packer, &(struct dio_query){query->kind, query->key, query->first_rank});
}

bool dio_query_decode(const uint8_t bytes[DIO_QUERY_BYTES], struct dio_query *query)
{
    *query = (struct dio_query){0};
    return pack_query((struct dio_packer){.input = bytes, .size = DIO_QUERY_BYTES}, query);
}

/* Ranks ascend, and stay below `end_rank`. */
static void pack_list(struct dio_packer *packer, struct dio_location *parts, uint32_t count,
                      uint32_t end_rank)
{
    for (uint32_t i = 0, first_rank = 0; i < count && !packer->failed; i++) {
        dio_pack_u32(packer, &parts[i].rank);
        dio_pack_u64(packer, &parts[i].version);
        dio_pack_u64(packer, &parts[i].size_bytes);
        dio_pack_require(packer, parts[i].rank >= first_rank && parts[i].rank < end_rank &&
                                     parts[i].size_bytes <= DIO_FILE_MAX_BYTES);
        first_rank = parts[i].rank + 1;
    }
}

static void pack_locations(struct dio_packer *packer, struct dio_locations *page)
{
    dio_pack_u64(packer, &page->step_version);
    dio_pack_u32(packer, &page->writers);
    dio_pack_u32(packer, &page->next_rank);
    dio_pack_u32(packer, &page->count);
    dio_pack_u32(packer, &page->dissenter_count);
    dio_pack_require(packer, page->writers > 0 && page->next_rank <= page->writers &&
                                 page->count <= DIO_COUNT(page->parts) &&
                                 page->dissenter_count <= DIO_COUNT(page->dissenters));
    pack_list(packer, page->parts, page->count, page->next_rank);
    pack_list(packer, page->dissenters, page->dissenter_count, page->writers);
}

void dio_locations_encode(struct dio_locations *page, uint8_t bytes[DIO_LOCATIONS_BYTES])
{
    memset(bytes, 0, DIO_LOCATIONS_BYTES);
    struct dio_packer packer = {.output = bytes, .size = DIO_LOCATIONS_BYTES};
    pack_locations(&packer, page);
    assert(!packer.failed);
}

bool dio_locations_decode(const uint8_t bytes[DIO_LOCATIONS_BYTES], const struct dio_query *query,
                          struct dio_locations *page)
{
    *page = (struct dio_locations){0};
    struct dio_packer packer = {.input = bytes, .size = DIO_LOCATIONS_BYTES};
    pack_locations(&packer, page);
    bool moves_on = page->next_rank > query->first_rank || page->next_rank == page->writers;
    return !packer.failed && moves_on &&
           (page->count == 0 || page->parts[0].rank >= query->first_rank);
}
