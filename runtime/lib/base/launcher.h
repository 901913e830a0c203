/* What mpirun, srun and their like tell a process about itself. */
#pragma once

#include "core/base.h"

#include <linux/limits.h>

/* Without a launcher these are 0, 1 and 0. The local rank counts within the node. */
uint32_t dio_launcher_rank(void);
uint32_t dio_launcher_ranks(void);
uint32_t dio_launcher_local_rank(void);

/* Whether a launcher has given this process a rank, without saying how many there are. */
bool dio_launcher_omits_ranks(void);

struct dio_launch_name {
    char text[512]; /* what the ranks of this launch share, or "" */
    bool is_unique; /* no other launch has it; else it only tells jobs apart */
};

struct dio_launch_name dio_launcher_run(uint32_t ranks);

/* Copies `path`, with this node's name for each component that is just "%h". A % anywhere else is
 * an ordinary character. Fails with a message if the result is too long. */
int dio_launcher_expand_path(const char *path, char expanded[PATH_MAX]);
