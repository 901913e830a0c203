/* What a client remembers of the series that it has to do with. */
#pragma once

#include "client/client.h"

void dio_known_series_free(dart_client *client);
