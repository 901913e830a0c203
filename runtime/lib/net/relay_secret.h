/* The secret that admits a sender to the relays of one map. It lies beside the map, in MAP.secret,
 * and is not the receiver's, so no relay can read what it passes on. Failures leave a message. */
#pragma once

#include "net/contact.h"

int dio_relay_secret_read(const char *map_path, struct dio_credentials *credentials);

/* Makes the file, unless there is one. */
int dio_relay_secret_provide(const char *map_path);
