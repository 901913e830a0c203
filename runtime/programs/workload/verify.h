#pragma once

#include "workload/contents.h"

/* Whether `directory` holds every file of the plan, byte for byte. Logs those that differ. */
bool verify_files(const struct plan *plan, const struct contents *contents, const char *directory);
