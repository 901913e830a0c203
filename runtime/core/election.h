/*
 * How a server finds its group's master: the first in the contact file that answers. It tries those
 * that joined before it, in order, and is the master itself if none does.
 */
#pragma once

#include "core/base.h"

/* Zeroed, it is about to look. The driver waits until `due_ns`, and then reports to its master if
 * it follows one, or else tries the next candidate. */
struct dio_election {
    size_t candidate, earlier_count;
    uint64_t due_ns;
    bool is_master, follows;
};

/* `earlier_count` servers stand before this one. Returns false if none is left to try. */
bool dio_election_has_candidate(struct dio_election *election, size_t earlier_count,
                                uint64_t now_ns);

/* Whether the candidate has answered, or the master has taken a report. */
void dio_election_heard(struct dio_election *election, bool answered, uint64_t now_ns);
