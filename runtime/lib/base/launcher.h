/* What mpirun, srun and their like tell a process about itself. */
#pragma once

#include "core/base.h"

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
