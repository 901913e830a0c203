/* From a whole partial file to a committed one, or to none: the core's last jobs, carried out on
 * disk. They return a negative errno, without a message. */
#pragma once

#include "store/partial.h"

/* May name the step that failed in the job's `reason`. */
int dio_publish_seal(struct dio_directory *directory, struct dio_job *job);

int dio_publish(struct dio_directory *directory, struct dio_file *file);

/* Removes the partial files of this epoch and the earlier ones. */
void dio_publish_nothing(struct dio_directory *directory, struct dio_file *file);
