/* A step as it lies on disk, put before core/series.h. Any thread may call these. They fail with a
 * message. */
#pragma once

#include "store/catalog.h"
#include "store/manifests.h"

/* A step of no more writers has no completion record. Looking at each of its files costs little,
 * and shows one that was cut short in place. */
#define DIO_SMALL_STEP_WRITERS 8

/* "SERIES/STEP/", which a rank or nothing may follow. */
struct dio_step_path {
    char text[DIO_NAME_MAX_BYTES + 48];
};

struct dio_step_path dio_step_path(const char *series, uint64_t step);
struct dio_step_path dio_part_path(const char *series, uint64_t step, uint64_t rank);

/* The numbers of what may be steps, ascending. A series that does not exist has none, and one
 * behind a symbolic link gives -ELOOP. The caller frees them, even after a failure. */
int dio_series_list(struct dio_catalog *catalog, const char *series, dio_numbers *numbers);

enum dio_survey_depth {
    DIO_SURVEY_RECORDS, /* only `manifests.seals` */
    DIO_SURVEY_VERDICT, /* only whether `step` is complete or in doubt, and then its first writer */
    DIO_SURVEY_PARTS,   /* all, taking a completion record's word */
    DIO_SURVEY_FILES,   /* all, from the manifests and a look at every file */
};

enum dio_part_state {
    DIO_PART_COMMITTED,
    DIO_PART_RESIZED,  /* it has not the size of its seal */
    DIO_PART_MISSING,  /* it was committed, and the name is vacant */
    DIO_PART_DOUBTFUL, /* it may be a part, but no record vouches for it as one */
    DIO_PART_STRANGER, /* it is surely none */
    DIO_PART_VACANT,   /* it has only seals that never got the name */
};

/* A name that a rank's part has or had. */
struct dio_part {
    uint32_t rank;
    enum dio_part_state state;
    const struct dio_seal *seal; /* in the first three states; maybe in the others */
    uint64_t size_bytes;
    struct dio_seal *logged; /* `seal`, if that is from the commit log */
    bool was_read;           /* its first chunk is known to be the seal's, or it is the very file */
};

/* It does not change. */
struct dio_survey {
    struct dio_cached cached;
    struct dio_step step;
    DIO_ARRAY(struct dio_part) parts; /* by rank. A complete step's begin with its writers' */
    struct dio_manifests manifests;   /* only the seals, if it is from a completion record */
    uint64_t record_stamp;            /* of the completion record that says the same; or 0 */
    bool is_timely;                   /* that record dates from the step's completion */
    uint64_t inode;                   /* of the directory */

    struct dio_atlas *_Atomic atlas; /* made by the first reader of its arrays; see locate.h */

    /* For the cache. */
    uint64_t directory_stamp, stamp_seen_ns, trusted_until_ns;
};

/* As the step is now. One that does not exist has no parts. `*survey` is NULL after a failure. */
int dio_survey_take(struct dio_catalog *catalog, const char *series, uint64_t step,
                    enum dio_survey_depth depth, struct dio_survey **survey);

/* Fills in a step that has only its number, to the depth DIO_SURVEY_VERDICT. */
int dio_survey_verdict(struct dio_catalog *catalog, const char *series, struct dio_step *step);

/* dio_survey_take for a step that may have left its series. `path` is empty or ends in a slash. */
int dio_survey_take_at(struct dio_catalog *catalog, const char *path, uint64_t step,
                       enum dio_survey_depth depth, struct dio_survey **survey);

/* For the daemon that expects the step to have just become complete, with this many writers. */
int dio_survey_complete(struct dio_catalog *catalog, const char *series, uint64_t step,
                        uint32_t writers, struct dio_survey **survey);

/* Takes a completion record that has just been begun in the step's `folder`, and fills it or
 * withdraws it. */
void dio_survey_record(struct dio_catalog *catalog, struct dio_folder *folder, uint64_t step,
                       int record);

/* Makes `*survey` NULL, which it may be already. */
void dio_survey_release(struct dio_survey **survey);

/* For a step that is in doubt: fails with -ENODATA, naming the parts. */
int dio_step_fail_in_doubt(const char *series, const struct dio_step *step);
