#pragma once

#include "core/base.h"

/* Like memcpy, for bytes that this processor will not read again. They are complete, for every
 * thread and device, on return. */
void dio_copy_past_cache(void *to, const void *from, size_t size);
