/* Descriptors that a forked child must not keep open. Linux has no FD_CLOFORK. */
#pragma once

#include "core/list.h"

/* Zeroed at first. */
struct dio_close_on_fork {
    struct dio_list in_process;
    int fd;
};

void dio_close_on_fork_begin(struct dio_close_on_fork *entry, int fd);

/* Before the descriptor is closed. It does nothing if that has not begun. */
void dio_close_on_fork_end(struct dio_close_on_fork *entry);
