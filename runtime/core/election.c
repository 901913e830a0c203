#include "core/election.h"

#define REPORT_INTERVAL_NS (250 * DIO_MILLISECOND_NS)
#define SEARCH_AGAIN_NS (20 * DIO_MILLISECOND_NS)
#define MASTER_CHECK_NS DIO_SECOND_NS /* an earlier server may only have been stopped */

bool dio_election_has_candidate(struct dio_election *election, size_t earlier_count,
                                uint64_t now_ns)
{
    if (earlier_count != election->earlier_count) /* one has left, so the others have moved up */
        election->candidate = 0;
    election->earlier_count = earlier_count;
    if (election->candidate < earlier_count)
        return true;
    *election = (struct dio_election){.due_ns = now_ns + MASTER_CHECK_NS, .is_master = true};
    return false;
}

void dio_election_heard(struct dio_election *election, bool answered, uint64_t now_ns)
{
    if (answered)
        *election = (struct dio_election){
            .due_ns = election->follows ? now_ns + REPORT_INTERVAL_NS : now_ns, .follows = true};
    else if (election->follows)
        *election = (struct dio_election){.due_ns = now_ns + SEARCH_AGAIN_NS};
    else
        election->candidate++;
}
