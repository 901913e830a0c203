/* From a partial file to a committed one: the core's jobs, carried out on disk, and the inquiry
 * into whether an earlier epoch has done so already. */
#pragma once

#include "store/partial.h"

/* Sets each file's `job_error`. */
void dio_publish_run_job(struct dio_directory *directory, const struct dio_job *job);

/* DIO_TASK_INVESTIGATE. `name` is room for the task's `logged_name`. */
int dio_publish_investigate(struct dio_directory *directory, struct dio_task *task,
                            char name[DIO_NAME_MAX_BYTES + 1]);
