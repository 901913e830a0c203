#pragma once

#include "core/cache_message.h"
#include "core/packer.h"

void dio_pack_cache_message(struct dio_packer *packer, struct dio_cache_message *message);
