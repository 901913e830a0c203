/* What a client remembers of the series that it has to do with. */
#pragma once

#include "client/client.h"

/* Tells the followers of each series that this rank 0 has written that no more steps will come.
 * Hold the lock, and have no stream. */
void dio_end_runs(dart_client *client);

void dio_known_series_free(dart_client *client);
