/* A copy gets no access control list, so its mode alone must keep out whoever its source's did. */
#pragma once

#include <sys/types.h>

mode_t mode_without_acl(const char *path, mode_t mode);
