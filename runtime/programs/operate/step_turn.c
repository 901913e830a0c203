#include "operate/step_turn.h"

#include "base/clock.h"
#include "base/system.h"
#include "store/path.h"

#define ENTRY "turn"
#define POLL_MIN_NS (5 * DIO_MILLISECOND_NS)
#define POLL_MAX_NS DIO_LEASE_RENEWAL_NS

int dio_step_turn_open(struct dio_step_turn *turn, struct dio_lease *lease, int root,
                       struct dio_step_id step)
{
    struct dio_ledger_path path = dio_ledger_path(DIO_LEDGER_STEPS, step, "");
    *turn = (struct dio_step_turn){lease, dio_path_open_parent(root, path.text, true)};
    if (turn->directory >= 0)
        return 0;
    return dio_fail(turn->directory, "cannot make %s: %s", path.text,
                    dio_strerror(turn->directory));
}

void dio_step_turn_close(struct dio_step_turn *turn)
{
    if (turn->directory >= 0)
        dio_step_turn_end(turn);
    dio_fs_close(&turn->directory);
}

/* Every daemon's host may be waiting for the same step, so they look ever less often. */
void dio_step_turn_await(struct dio_step_turn *turn)
{
    uint64_t began_ns = dio_now_ns();
    while (!dio_step_turn_is_held(turn)) {
        int error = dio_turn_try(turn->lease, turn->directory, ENTRY);
        if (error != -EBUSY) {
            turn->is_unavailable = error != 0;
            return;
        }
        uint64_t now_ns = dio_now_ns();
        uint64_t most_ns = dio_min(POLL_MIN_NS + (now_ns - began_ns) / 2, POLL_MAX_NS);
        dio_sleep_until(now_ns + dio_random_u64() % most_ns);
    }
}

bool dio_step_turn_is_held(const struct dio_step_turn *turn)
{
    uint64_t holder;
    return turn->is_unavailable || (dio_turn_holder(turn->directory, ENTRY, &holder) == 0 &&
                                    holder == dio_lease_id(turn->lease));
}

void dio_step_turn_end(struct dio_step_turn *turn)
{
    dio_turn_end(turn->lease, turn->directory, ENTRY);
}
