/* A step's working directory: what derive has saved, and outputs that are being written. All of it
 * can be made again, so none of it is synced. Functions fail with a message. */
#pragma once

#include "derive/ledger.h"
#include "store/catalog.h"

struct dio_bytes {
    uint8_t *data;
    size_t size;
};

/* `key` stands for everything that the intermediate result depends on, so it never changes once
 * saved. */
int dio_intermediates_save(int root, struct dio_step_id step, uint64_t key, struct dio_bytes bytes);

/* The caller frees `bytes->data`, even after a failure. */
int dio_intermediates_load(int root, struct dio_step_id step, uint64_t key,
                           struct dio_bytes *bytes);

/* A path in the directory that nobody else will choose. */
struct dio_ledger_path dio_draft_path(struct dio_step_id step, const char *suffix);

void dio_intermediates_clear(int root, struct dio_step_id step);

/* Clears those of a series' steps that have gone while incomplete, and forgets their outputs. */
void dio_intermediates_sweep(struct dio_catalog *catalog, const char *series);
