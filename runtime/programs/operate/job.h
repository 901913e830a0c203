/* An operator's derive and combine, called with the dart_job of dartio_operator.h. This is what
 * runs in a worker. Functions fail with a message. */
#pragma once

#include "derive/view.h"

/* Tells apart whatever would make an operator give another result for the same step. */
uint64_t dio_stage_recipe(struct dio_stage stage);

/* Leaves an intermediate result for a rank's part of a step that is still incomplete. */
int dio_job_derive(struct dio_stage stage, struct dio_rank_part *rank_part);

/* Derives what lacks an intermediate result that fits, and combines. `output` is for the operator
 * to create. */
int dio_job_combine(struct dio_stage stage, struct dio_snapshot *snapshot, const char *output);
