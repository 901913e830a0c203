#pragma once

#include "core/base.h"

/* Before the process ends or becomes another program: waits until its changes have landed, so that
 * whoever comes next finds them, with or without the library. Returns false if one has failed. */
bool drain(const char *call);
