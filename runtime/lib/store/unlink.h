/* Removes the parts of an expired step, while new commits may be landing on their very names. */
#pragma once

#include "store/survey.h"

struct dio_directory;

/* Only the parts that `survey`, of DIO_SURVEY_PARTS, found committed are removed, with their
 * records. The step's directory stays if anything else is in it. Returns a negative errno, without
 * a message: -EAGAIN if the directory must wait for a removed file to be closed. */
int dio_unlink_step(struct dio_directory *directory, const char *series,
                    const struct dio_survey *survey);

/* Removes the partial files of parts that runs before `successor` have sealed, and not named. Their
 * daemon may only have been stopped, and would rename them over newer parts. Gives 1 if there were
 * any, 0 if not, or a negative errno. */
int dio_unlink_pending_parts(struct dio_directory *directory, const char *series, uint64_t step,
                             struct dio_run successor);

/* Gives their names back to new parts that a pruner has set aside by mistake, for that pruner may
 * have died. Returns whether there were any. */
bool dio_unlink_put_back_newcomers(struct dio_catalog *catalog, struct dio_folder *folder,
                                   const struct dio_manifests *manifests);
