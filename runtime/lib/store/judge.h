/* Holds a step's files against its records. The part of store/survey.h that needs no cache and no
 * completion record. Functions fail with a message. */
#pragma once

#include "store/survey.h"

/* When to make sure of every file's size. Otherwise a listed name with one confirmed seal is taken
 * for that part. */
enum dio_looks {
    DIO_LOOK_NEVER,
    DIO_LOOK_IF_COMPLETE,
    DIO_LOOK_ALWAYS,
};

/* Fills in `parts` and `step` from `manifests`. */
int dio_judge_step(struct dio_catalog *catalog, const struct dio_folder *folder,
                   enum dio_looks looks, struct dio_survey *survey);

/* Whether the marked manifests alone show that the step lacks a file. */
bool dio_judge_lacks_files(const struct dio_manifests *marked);
