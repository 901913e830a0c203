/* A stream's partial file, from its creation to its sync. It is hidden in the directory of the
 * final name, so it inherits that directory's striping and a rename publishes it. With targets,
 * what is hidden there is a link to it. Functions return a negative errno, without a message. */
#pragma once

#include "core/destination.h"
#include "store/chunks.h"
#include "store/directory.h"
#include "store/hidden_names.h"

/* What a file holds open. */
struct dio_descriptors {
    struct dio_folder *folder; /* or NULL, and then the others are -1 */
    int fd;
    int direct_fd; /* for writes that bypass the page cache, or -1 */
};

/* The end of a part, which has its index. Usually the last block shows it, without a read. */
struct dio_ending {
    uint64_t position, offset; /* where that block ends; 0 if there is none */
    uint8_t *outline;
    uint32_t outline_bytes;
};

static inline bool dio_ending_is_final(const struct dio_ending *ending,
                                       const struct dio_commit *commit)
{
    return ending->position == commit->position && ending->offset == commit->size_bytes;
}

/* How far an earlier epoch has got. */
enum dio_adoption {
    DIO_ADOPTED_NOTHING,
    DIO_ADOPTED_SEALED,
    DIO_ADOPTED_NAMED,
    DIO_ADOPTED_CONFIRMED,
};

/* A file's `storage`. */
struct dio_partial {
    struct dio_generation *generation; /* from its first job until it is renamed or removed */
    const void *tag;                   /* its link's, for the observer */
    atomic_bool is_small;              /* it is known to be one short write */
    bool is_synchronous;               /* and was opened so that this write is its sync too */
    bool is_placed;                    /* in `target`, rather than in the destination itself */
    uint32_t target;
    bool entry_synced;
    struct dio_journal_page *journal_page;

    /* If it is a part of a step. A copy has no hold. */
    bool is_part, is_connected;
    struct dio_hold *hold;
    struct dio_step_name step;
    uint64_t run_order;

    /* From the seal on. */
    struct dio_folder *final_folder;
    bool in_manifest;     /* as a part is, and a plain file that takes the place of one */
    bool has_hidden_name; /* from some who can read the log */
    enum dio_adoption adoption;
    uint32_t adopted_epoch;
    char *adopted_name;

    pthread_mutex_t lock; /* among its writes and its sync, over the rest */
    struct dio_descriptors open;
    bool refuses_direct;
    bool in_pieces; /* some chunk must be read back for its checksum */
    uint64_t cached_bytes;
    struct dio_chunks chunks;
    struct dio_ending ending;
};

/* These two make no call. */
void dio_partial_init(struct dio_file *file);
void dio_partial_note_commit(struct dio_file *file);

int dio_partial_create(struct dio_directory *directory, struct dio_file *file);
int dio_partial_take_over(struct dio_directory *directory, struct dio_file *file);
int dio_partial_write(struct dio_directory *directory, struct dio_file *file,
                      const struct dio_write *write, const uint8_t *payload);

/* May name the step that failed in the job's `reason`. */
int dio_partial_sync(struct dio_directory *directory, struct dio_job *job);

/* Gives it its size, times, checksums and ending, and syncs it. Its entry may not be durable yet.
 */
int dio_partial_finish(struct dio_directory *directory, struct dio_file *file);

/* Refuses a final name that a rename would, or that is a symbolic link of somebody else's. `holder`
 * is that of a file which has the name now, and otherwise zeroed. */
int dio_check_final_name(struct dio_directory *directory, int parent, const char *name,
                         struct dio_file_status *holder);

/* A file at rest may be closed to save descriptors. Taking them makes no call. */
struct dio_descriptors dio_partial_take_descriptors(struct dio_file *file);
void dio_descriptors_close(struct dio_directory *directory, struct dio_descriptors *open);

/* Closes it and frees its memory. */
void dio_partial_let_go(struct dio_directory *directory, struct dio_file *file);
