/*
 * The bookkeeping of derived outputs: daemons' pending jobs, and how each output stands. Both are
 * made of the same records. docs/internals/formats.md has the layout. Functions fail with a
 * message.
 */
#pragma once

#include "base/array.h"
#include "base/error.h"
#include "core/name.h"

#define DIO_LEDGER DIO_RESERVED_PREFIX "/services-1/"
#define DIO_LEDGER_PENDING_JOBS DIO_LEDGER "owed/"
#define DIO_LEDGER_STEPS DIO_LEDGER "steps/"
#define DIO_LEDGER_WORK DIO_LEDGER "work/"
#define DIO_PENDING_JOB_ENDING ".owed"
#define DIO_STATUS_ENDING ".status"

struct dio_step_id {
    const char *series;
    uint64_t number;
};

/* The numbers are stored. */
enum dio_output_state {
    DIO_OUTPUT_PENDING,
    DIO_OUTPUT_DONE,
    DIO_OUTPUT_FAILED,
};

/* Its texts are borrowed, and never NULL. */
struct dio_output {
    struct dio_step_id step;
    const char *suffix, *chain, *reason;
    uint64_t state;
    uint64_t rank;              /* in a pending job: whose commit gave rise to it */
    uint64_t version;           /* the step's, or 0 while it waits for the step to be complete */
    uint64_t recipe;            /* a hash of the operator, its parameters and its selections */
    uint64_t inode, size_bytes; /* of the file, if one was made */
    bool is_trusted;            /* nobody else can have written it, so its chain may be loaded */
};

/* Zeroed, it is empty. */
struct dio_outputs {
    DIO_ARRAY(struct dio_output) list;
    DIO_ARRAY(char *) texts;
};

void dio_outputs_free(struct dio_outputs *outputs);
int dio_step_id_compare(struct dio_step_id a, struct dio_step_id b);

/* Relative to the destination. */
struct dio_ledger_path {
    char text[DIO_NAME_MAX_BYTES + 256];
};

/* SERIES/STEP.SUFFIX */
struct dio_ledger_path dio_output_name(struct dio_step_id step, const char *suffix);

/* `entry` in the step's directory under DIO_LEDGER_STEPS or DIO_LEDGER_WORK. */
struct dio_ledger_path dio_ledger_path(const char *area, struct dio_step_id step,
                                       const char *entry);

/* Opens a file of the ledger. With O_CREAT it makes the directories too. */
int dio_ledger_open(int root, const char *path, int flags);

/* Makes a new or renamed entry durable, with the directories that lead to it. */
int dio_ledger_sync_entry(int root, const char *path);

#define DIO_OUTPUT_RECORD_MAX_BYTES (4 * DIO_ERROR_TEXT_BYTES + 256)

/* Gives the record's size. */
size_t dio_output_encode(const struct dio_output *output, char record[DIO_OUTPUT_RECORD_MAX_BYTES]);

/* Adds the records of one file, up to a torn one. */
int dio_outputs_read(int fd, struct dio_outputs *outputs);

/* Adds those of every file with that ending in `directory`, which ends in a slash and need not
 * exist. */
int dio_outputs_read_all(int root, const char *directory, const char *ending,
                         struct dio_outputs *outputs);

int dio_statuses_read(int root, struct dio_step_id step, struct dio_outputs *outputs);
int dio_status_write(int root, const struct dio_output *output);

/* Removes an output's file, if it is still the one that was made, and then its status. */
void dio_output_retire(int root, const struct dio_output *output);

/* Whether the file that a status speaks of, if any, is there at its size. */
bool dio_output_is_in_place(int root, const struct dio_output *output);

/* Whether only this user can have written the file. */
bool dio_is_own_file(int fd);
