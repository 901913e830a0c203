/* What is kept in memory of a sealed record. Most of a large file's checksums stay on the disk. */
#pragma once

#include "core/series.h"
#include "store/record.h"

struct dio_seal {
    struct dio_provenance provenance;
    struct dio_file_id file, replaced; /* in the log */
    uint64_t chunk_bytes, first_checksums[DIO_BRIEF_CHECKSUMS];
    struct dio_record_place place;
    uint32_t rank;     /* in a manifest: that of its name */
    bool in_log;       /* or else in a manifest beside the file */
    bool is_confirmed; /* by a renamed record. Without one the file may still have got its name */
    bool is_pending;   /* in a manifest: its partial file was still there after it was read */

    /* See arrays/outline.h. It belongs to whoever read the record, and does not go with a copy. */
    bool has_outline;
    uint32_t outline_bytes;
    uint8_t *outline;
};

/* Of a sealed record or a part, without its outline. */
struct dio_seal dio_seal_of(const struct dio_record *record, uint64_t segment);

/* The caller frees `outline`. */
void dio_seal_keep_outline(struct dio_seal *seal, const struct dio_record *record);

static inline uint64_t dio_seal_chunk_count(const struct dio_seal *seal)
{
    return (seal->provenance.size_bytes + seal->chunk_bytes - 1) / seal->chunk_bytes;
}

/* Names one commit, whichever daemon or epoch made it. Never 0. */
uint64_t dio_seal_version(const struct dio_seal *seal);

/* `parent` is the directory that holds the file. The caller frees `*checksums`. Returns a negative
 * errno without a message, -ENODATA if the record is no longer where it was. */
int dio_seal_load_checksums(int root, int parent, const struct dio_seal *seal,
                            uint64_t **checksums);
