/* Tells a file's group from others on any machine: by name, since numbers differ between sites. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* A checksum of the group's name, or of its number if it has none. */
uint64_t dio_user_group_tag(gid_t group);
