/*
 * Files of records that lie side by side, each appended to by one daemon: the commit log's
 * segments, and a step's manifests.
 *
 * Anybody may clear them of old records, without a lock. A segment is first *set aside* under a new
 * id, and only then read. Its writer appends first, and then sees whether it still has its name. So
 * either the reader finds the record, or the writer appends it again elsewhere.
 *
 * Functions return a negative errno, without a message.
 */
#pragma once

#include "base/array.h"
#include "base/parallel.h"

#include "store/path.h"
#include "store/record.h"

#include <unistd.h>

#define DIO_SEGMENT_BYTES DIO_MIB /* one that has reached this size grows no more */

typedef DIO_ARRAY(uint64_t) dio_numbers;

void dio_numbers_sort(dio_numbers *numbers);

enum dio_segment_kind {
    DIO_LOG_SEGMENT,
    DIO_MANIFEST,
};

struct dio_segment_name {
    char text[48];
};

struct dio_segment_name dio_segment_name(enum dio_segment_kind kind, uint64_t id);
bool dio_parse_segment_name(enum dio_segment_kind kind, const char *entry, uint64_t *id);

/* An id may be *marked*: that of a segment which clearing has made, and of a manifest that may hold
 * rank 0's record. */
uint64_t dio_segment_new_id(bool is_marked);
bool dio_segment_is_marked(uint64_t id);

/* A name and checksums say much about a file. So the records of one with a mode of its own go where
 * only the owner can read them. */
static inline mode_t dio_segment_mode(bool is_private)
{
    return is_private ? 0600 : 0666;
}

/* A copy by another user might shut its owner out, unless everyone may read it. */
static inline bool dio_segment_may_be_rewritten(const struct dio_file_status *status)
{
    return (status->mode & (S_IRGRP | S_IROTH)) == (S_IRGRP | S_IROTH) ||
           status->owner == geteuid();
}

struct dio_segments {
    int directory;
    enum dio_segment_kind kind;
    dio_numbers ids;
    struct dio_parallel *parallel; /* for clearing: each daemon may have a segment */
};

/* Leaves the new ids of those that could be set aside. */
void dio_segments_set_aside(struct dio_segments *segments);

/* These two take segments that have been set aside. The first replaces them by new ones with the
 * records that `is_wanted`, but leaves those that are damaged or may not be rewritten. */
int dio_segments_filter(const struct dio_segments *segments,
                        bool (*is_wanted)(void *context, const struct dio_record *record),
                        void *context);
void dio_segments_remove(struct dio_segments *segments);
