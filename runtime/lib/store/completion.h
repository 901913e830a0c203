/*
 * A step's completion record: one file that says that the step is complete, and has each part's
 * seal in brief. It only saves work, so it is never synced, and may be removed at any time.
 *
 * It cannot outlast a commit. Its maker creates it empty, *then* reads the manifests, and then
 * fills it through the descriptor. A writer appends its seal, *then* removes the record, and then
 * renames. Other changes to the directory, and a copy of it, show in the directory's stamp.
 *
 * Functions return a negative errno, without a message.
 */
#pragma once

#include "core/name.h"
#include "store/fs.h"

#define DIO_COMPLETION_NAME DIO_RESERVED_PREFIX "-complete"

struct dio_survey;

/* Changes with the file, to the tick of its file system's clock. Never 0. */
uint64_t dio_stamp_of(const struct dio_file_status *status);

/* Fills in a survey whose `directory_stamp` is set: without `whole`, only its verdict. Gives
 * -ENOENT if there is no record to use, and -ESTALE if there is one that should be replaced. */
int dio_completion_read(int directory, bool whole, struct dio_survey *survey);

/* Gives the descriptor of a new, empty record, which only its owner can read so far; or -EEXIST. */
int dio_completion_begin(int directory);

/* Fills it from a survey that was taken since, and sets that survey's `record_stamp`. */
int dio_completion_finish(int fd, struct dio_survey *survey);

/* Cuts the record with this stamp short, so that no reader takes its word, but a commit still
 * removes it. Gives its new stamp, or 0 if there is no such record now. */
uint64_t dio_completion_spoil(int directory, enum dio_fs_kind kind, uint64_t stamp);

int dio_completion_withdraw(int directory, enum dio_fs_kind kind);
