/*
 * The destination's state machine: when a file is written, synced, logged, renamed and
 * acknowledged. A receiver runs one, and so does a server with a directory of its own.
 *
 * Work comes out in three forms:
 *   - a *task* belongs to the message just received, and is done before that link's next message;
 *   - a *job* is slow and covers many files at once; one runs at a time, beside the tasks;
 *   - a *reply* goes back up a link.
 *
 * Each epoch of a stream has a partial file of its own, so a writer that was thought dead can only
 * ever touch its own copy. docs/internals/protocol.md says why it cannot publish that either.
 */
#pragma once

#include "core/list.h"
#include "core/table.h"

struct dio_destination;

/* One server's connection. The driver owns the memory. */
struct dio_link {
    struct dio_list files;
};

enum dio_file_stage {
    DIO_FILE_OPENING,
    DIO_FILE_WRITING,
    DIO_FILE_COMMITTING, /* complete; to be synced */
    DIO_FILE_SYNCED,     /* to be logged */
    DIO_FILE_LOGGED,     /* to be renamed */
    DIO_FILE_DOOMED,     /* to be removed */
    DIO_FILE_DETACHED,   /* to be closed, and then kept for a later epoch to take over */
    DIO_FILE_ORPHANED,
    DIO_FILE_DONE,
};

struct dio_file {
    /* For the driver to read. They do not change while a task or a job has the file. */
    struct dio_stream_id id;
    struct dio_open open;
    const char *name;         /* the partial file lies in this name's directory */
    uint32_t partial_epoch;   /* which partial file is to be renamed */
    struct dio_commit commit; /* with `final_name`, if `sealing` */
    char *final_name;
    bool sealing; /* in DIO_JOB_SYNC: the file is complete, so give it its size and checksums */

    /* For the driver to write. */
    void *storage; /* `storage_bytes` of its own, zeroed at first */
    int job_error; /* 0 when a job starts */

    /* The core's own. */
    struct dio_table_entry by_id;
    struct dio_link *link;
    struct dio_list in_all, in_link, in_queue, in_job, in_replies;
    enum dio_file_stage stage;
    uint64_t written, syncing, durable; /* positions */
    uint64_t expires_ns;
    bool in_task, dirty;
    enum dio_message_type reply; /* owed to the link, or 0 */
    int error;
    const char *reason;
};

struct dio_destination *dio_destination_create(size_t storage_bytes, uint32_t dirty_files_max);
void dio_destination_destroy(struct dio_destination *destination);

void dio_destination_link_up(struct dio_link *link);

/* Not during one of the link's tasks. Commits that have been received still go through. */
void dio_destination_link_down(struct dio_destination *destination, struct dio_link *link);

/* Whether the link waits for the disk, so that the disk's progress is its progress. */
bool dio_destination_link_waits(const struct dio_link *link);

/* Whether some link is writing the stream, or its commit is under way. */
bool dio_destination_is_busy_with(struct dio_destination *destination, struct dio_stream_id stream);

/* While this holds, links should wait: files that are not synced cannot be closed. */
bool dio_destination_is_congested(const struct dio_destination *destination);

enum dio_task_type {
    DIO_TASK_NONE,
    DIO_TASK_CREATE,      /* an empty partial file */
    DIO_TASK_INVESTIGATE, /* fence off the earlier epochs, then look for the stream in the log */
    DIO_TASK_TAKE_OVER,   /* make this epoch's partial file from that of `open.partial_epoch` */
    DIO_TASK_WRITE,       /* verify the extent's payload (DIO_ERROR_DAMAGED), then write it */
};

struct dio_task {
    enum dio_task_type type;
    struct dio_file *file;
    uint32_t length; /* of the extent to write */
    bool in_place;   /* nobody else can write to the earlier file: share it rather than copy it */

    /* Results. DIO_ERROR_FENCED means that a later epoch has fenced this one off. */
    int error;
    const char *logged_name; /* the final name, if the log has the stream ... */
    uint32_t logged_epoch;   /* ... and whose partial file it vouches for */
};

/* Returns -EPROTO or -ENOMEM if the link must be dropped. */
int dio_destination_receive(struct dio_destination *destination, struct dio_link *link,
                            const struct dio_message *message, struct dio_task *task);

/* Replaces `task` with the one that follows it, if any. */
void dio_destination_task_done(struct dio_destination *destination, struct dio_task *task);

enum dio_job_type {
    DIO_JOB_SYNC,   /* the partial files' data and their directory entries */
    DIO_JOB_LOG,    /* append and sync their commit records, and only then check the fences */
    DIO_JOB_RENAME, /* remove other epochs' partial files, rename, sync the directories, close.
                       It succeeds if an earlier rename did the work */
    DIO_JOB_CLOSE,
    DIO_JOB_REMOVE, /* the partial files up to this epoch's; close */
};

struct dio_job {
    enum dio_job_type type;
    struct dio_list *files; /* of struct dio_file, by `in_job` */
};

bool dio_destination_next_job(struct dio_destination *destination, struct dio_job *job,
                              uint64_t now_ns);
void dio_destination_job_done(struct dio_destination *destination, uint64_t now_ns);

/* When next_job will have something even if no message comes. */
uint64_t dio_destination_deadline_ns(const struct dio_destination *destination);

/* Whether the file is only waiting for more data. Whoever has it in a job may then close it. */
bool dio_file_is_at_rest(const struct dio_file *file);

/* The file that the next reply is about, or NULL. Taking the reply may free it. */
struct dio_file *dio_destination_next_to_reply(const struct dio_destination *destination);

/* A failure's text names the step that failed. It is a constant. */
bool dio_destination_next_reply(struct dio_destination *destination, struct dio_link **link,
                                struct dio_message *message);
