/* Shared by destination.c (messages and replies) and destination_jobs.c. */
#pragma once

#include "core/destination.h"

struct dio_destination {
    struct dio_table newest_epochs;
    struct dio_list all;
    struct dio_list queues[DIO_JOB_TYPES];
    struct dio_list orphans; /* by expiry */
    struct dio_list replies, spent;
    size_t storage_bytes;
    uint32_t jobs_running, openings_running, jobs_max;
};

static inline bool dio_file_is_live(const struct dio_file *file)
{
    return file->stage <= DIO_FILE_SEALED;
}

/* The position before which every write is done. */
static inline uint64_t dio_file_written(const struct dio_file *file)
{
    const struct dio_write *first = dio_list_first(&file->writes, struct dio_write, in_file);
    return first ? first->extent.position : file->received;
}

/* destination.c */
void dio_file_review(struct dio_destination *destination, struct dio_file *file);
void dio_file_start_writing(struct dio_destination *destination, struct dio_file *file);
void dio_file_doom(struct dio_destination *destination, struct dio_file *file, int error,
                   const char *reason);
void dio_file_detach(struct dio_destination *destination, struct dio_file *file, int cause);
void dio_file_disown(struct dio_destination *destination, struct dio_file *file);

/* destination_jobs.c */
void dio_file_queue_jobs(struct dio_destination *destination, struct dio_file *file);
void dio_file_drop_writes(struct dio_destination *destination, struct dio_file *file);
