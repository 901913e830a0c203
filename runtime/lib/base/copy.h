#pragma once

#include "base/checksum.h"

/* Like memcpy, for bytes that this processor will not read again soon. They are complete, for every
 * thread and device, on return. `hasher`, unless NULL, gets them as they were copied, even if
 * another thread is changing the source. */
void dio_copy_and_hash(void *to, const void *from, size_t size, struct dio_hasher *hasher);
