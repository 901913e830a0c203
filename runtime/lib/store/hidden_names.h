/* The names of files on their way in and out, which lie hidden beside the final ones. */
#pragma once

#include "core/message.h"

struct dio_partial_name {
    char text[64];
};

struct dio_partial_name dio_partial_name(struct dio_stream_id stream);

/* A part that a pruner has set aside: the one that it meant, or a newer one of that rank. */
struct dio_aside {
    struct dio_stream_id meant;
    uint32_t rank;
    uint64_t pruner; /* random */
};

struct dio_aside_name {
    char text[80];
};

struct dio_aside_name dio_aside_name(struct dio_aside aside);
bool dio_parse_aside_name(const char *entry, struct dio_aside *aside);

struct dio_rank_name {
    char text[24];
};

struct dio_rank_name dio_rank_name(uint64_t rank);

/* Reads the hexadecimal numbers that follow `prefix` in `entry`, each ended by one other character.
 * The caller makes the name again from them, to see whether it is one of its own. */
bool dio_parse_hex_fields(const char *entry, const char *prefix, uint64_t *fields, size_t count);
