/* --set: changing the servers of a group as they run. */
#pragma once

#include "server/options.h"

/* Returns the exit status. */
int settings_change(const char *contact_path, const struct setting_changes *changes);
