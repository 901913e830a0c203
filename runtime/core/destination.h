/*
 * The destination's state machine: when a file is written, synced, logged, named and acknowledged.
 * A receiver runs one, and so does a server with a directory of its own.
 *
 * Messages go in, and *jobs* and *replies* come out. A job is one slow step of one file, and many
 * run at once: on a shared file system a call takes milliseconds, and many take no longer. So a
 * step that stalls holds up only its own file.
 *
 * Each epoch of a stream has a partial file of its own, so a writer that was thought dead can only
 * ever touch its own copy. docs/internals/protocol.md says why it cannot publish that either.
 */
#pragma once

#include "core/list.h"
#include "core/table.h"

enum {
    DIO_JOBS_MAX = 128,       /* at once, unless descriptors are short */
    DIO_WRITES_PER_FILE = 32, /* at once */
};

/* A call costs a few wakings of threads whatever its size. Beyond this, that no longer shows. */
#define DIO_GATHERED_MAX_BYTES (4 * DIO_MIB)

struct dio_destination;

/* One server's connection. The driver owns the memory. */
struct dio_link {
    struct dio_list files;
};

/* Those that finish a file start first, so that few files are open however many wait. */
enum dio_job_type {
    DIO_JOB_PUBLISH, /* remove other epochs' partial files, rename, make the name durable, record
                        that, close. It succeeds if an earlier attempt did the work */
    DIO_JOB_SEAL,    /* give the file its size and checksums, sync it, record that durably, and
                        only then check the fence */
    DIO_JOB_REMOVE,  /* the partial files up to this epoch's; close */
    DIO_JOB_CLOSE,
    DIO_JOB_SYNC,        /* the partial file's data and its directory entry */
    DIO_JOB_WRITE,       /* verify the blocks (DIO_ERROR_DAMAGED), and write them */
    DIO_JOB_INVESTIGATE, /* fence off the earlier epochs, then look for the stream's records */
    DIO_JOB_TAKE_OVER,   /* make this epoch's partial file from that of `open.partial_epoch` */
    DIO_JOB_CREATE,      /* an empty partial file */
    DIO_JOB_TYPES,
};

/* A file's writes run beside each other and beside its sync. Any other job has it alone. */
struct dio_job {
    enum dio_job_type type;
    struct dio_file *file;
    struct dio_list in_queue; /* the driver's while the job runs */

    /* The result. DIO_ERROR_FENCED means that a later epoch has fenced this one off. */
    int error;
    const char *reason; /* a constant, if the driver can name the step better than the core */
};

#define DIO_CANNOT_NAME "cannot give the file its name"

/* An extent on its way to the disk. The driver owns the memory, which says where the bytes are.
 * Extents that are adjacent both in the file and by their `address` are gathered into one job. */
struct dio_write {
    struct dio_job job;
    struct dio_extent extent;
    struct dio_write *gathered; /* the next of this job's */
    struct dio_list in_file;
    bool is_running;
};

enum dio_file_stage {
    DIO_FILE_INVESTIGATING,
    DIO_FILE_OPENING,
    DIO_FILE_WRITING,
    DIO_FILE_SEALING,
    DIO_FILE_SEALED,   /* to be published */
    DIO_FILE_DOOMED,   /* to be removed */
    DIO_FILE_DETACHED, /* to be closed, and then kept for a later epoch to take over */
    DIO_FILE_ORPHANED,
    DIO_FILE_DONE,
};

struct dio_file {
    /* For the driver to read. */
    struct dio_stream_id id;
    struct dio_open open;
    const char *name; /* the partial file lies in this name's directory */
    bool in_place;    /* nobody else can write to the earlier file: share it rather than copy it */

    /* The same, from DIO_JOB_SEAL on. If DIO_JOB_INVESTIGATE finds that an earlier epoch was
     * sealed, it says so by dio_file_adopt. */
    struct dio_commit commit;
    char *final_name;
    uint32_t partial_epoch; /* which partial file is to be renamed */

    void *storage; /* `storage_bytes` for the driver, zeroed at first */

    /* The core's own. */
    struct dio_table_entry by_id;
    struct dio_link *link;
    struct dio_list in_all, in_link, in_orphans, in_replies;
    enum dio_file_stage stage;
    struct dio_job job;
    struct dio_list writes;           /* that are not done, in order ... */
    struct dio_write *first_unissued; /* ... of which this one and the rest are in no queue yet */
    uint32_t writes_issued, writes_running;
    uint64_t received, syncing, durable; /* positions */
    uint64_t expires_ns;
    bool in_job, is_adopted, is_aborted;
    enum dio_message_type reply; /* owed to the link, or 0 */
    int error;
    const char *reason;
};

struct dio_destination *dio_destination_create(size_t storage_bytes, uint32_t jobs_max);
void dio_destination_destroy(struct dio_destination *destination);

void dio_destination_link_up(struct dio_link *link);

/* Commits that have been received still go through, so their writes come back only later. */
void dio_destination_link_down(struct dio_destination *destination, struct dio_link *link);

/* Whether the link waits for the disk, so that the disk's progress is its progress. */
bool dio_destination_link_waits(const struct dio_link *link);

/* Whether some link is writing the stream, or its commit is under way. */
bool dio_destination_is_busy_with(struct dio_destination *destination, struct dio_stream_id stream);

/* An extent needs a `write`, which is the core's until dio_destination_next_spent, whatever
 * happens. `*taker`, which may be NULL, is set to the file that has taken an OPEN or a COMMIT.
 * Returns -EPROTO or -ENOMEM if the link must be dropped. */
int dio_destination_receive(struct dio_destination *destination, struct dio_link *link,
                            const struct dio_message *message, struct dio_write *write,
                            struct dio_file **taker);

/* NULL if nothing can start now. The job may have been freed once it is reported done. */
struct dio_job *dio_destination_next_job(struct dio_destination *destination, uint64_t now_ns);
void dio_destination_job_done(struct dio_destination *destination, struct dio_job *job,
                              uint64_t now_ns);

/* Just before DIO_JOB_INVESTIGATE is reported done: the partial file of `epoch` was whole, and was
 * to have this name. Returns -ENOMEM, which should then be the job's error. */
int dio_file_adopt(struct dio_file *file, uint32_t epoch, const char *final_name);

/* When next_job will have something even if no message comes and no job ends. */
uint64_t dio_destination_deadline_ns(const struct dio_destination *destination);
bool dio_destination_is_idle(const struct dio_destination *destination);

/* A write whose bytes are no longer needed, or NULL. */
struct dio_write *dio_destination_next_spent(struct dio_destination *destination);

/* Whether the stream is closed, and all of it is one write that is not done. */
bool dio_file_is_one_write(const struct dio_file *file);

/* Whether the file will only be waiting for more data once `job` is done. */
bool dio_job_leaves_file_at_rest(const struct dio_job *job);

/* The file that the next reply is about, or NULL. Taking the reply may free it. */
struct dio_file *dio_destination_next_to_reply(const struct dio_destination *destination);

/* A failure's text names the step that failed. It is a constant. */
bool dio_destination_next_reply(struct dio_destination *destination, struct dio_link **link,
                                struct dio_message *message);
