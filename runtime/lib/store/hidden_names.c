#include "store/hidden_names.h"

#include "core/name.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct dio_partial_name dio_partial_name(struct dio_stream_id stream)
{
    struct dio_partial_name name;
    snprintf(name.text, sizeof name.text,
             DIO_RESERVED_PREFIX "-%016" PRIx64 "%016" PRIx64 "-%" PRIu32 ".partial", stream.client,
             stream.serial, stream.epoch);
    return name;
}

struct dio_aside_name dio_aside_name(struct dio_aside aside)
{
    struct dio_aside_name name;
    snprintf(name.text, sizeof name.text,
             DIO_RESERVED_PREFIX "-%" PRIx32 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64 ".expired",
             aside.rank, aside.meant.client, aside.meant.serial, aside.pruner);
    return name;
}

bool dio_parse_aside_name(const char *entry, struct dio_aside *aside)
{
    uint64_t fields[4];
    if (!dio_parse_hex_fields(entry, DIO_RESERVED_PREFIX "-", fields, DIO_COUNT(fields)))
        return false;
    *aside = (struct dio_aside){{fields[1], fields[2]}, (uint32_t)fields[0], fields[3]};
    return strcmp(entry, dio_aside_name(*aside).text) == 0;
}

struct dio_rank_name dio_rank_name(uint64_t rank)
{
    struct dio_rank_name name;
    snprintf(name.text, sizeof name.text, "%" PRIu64, rank);
    return name;
}

bool dio_parse_hex_fields(const char *entry, const char *prefix, uint64_t *fields, size_t count)
{
    if (strncmp(entry, prefix, strlen(prefix)) != 0)
        return false;
    const char *next = entry + strlen(prefix);
    for (size_t i = 0; i < count; i++) {
        char *end;
        fields[i] = strtoull(next, &end, 16);
        if (end == next)
            return false;
        next = end + (*end != '\0');
    }
    return true;
}
