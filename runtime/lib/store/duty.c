#include "store/duty.h"

#include "base/clock.h"
#include "store/fs.h"

#include <stdio.h>
#include <unistd.h>

void dio_duty_init(struct dio_duty *duty, struct dio_lease *lease, int root, const char *name,
                   uint64_t standby_ns)
{
    *duty = (struct dio_duty){lease, root, .standby_ns = standby_ns};
    snprintf(duty->path, sizeof duty->path, DIO_LEASES "/%s-%u", name, (unsigned)geteuid());
}

/* Where no turn can be made, as on a full disk, it is better that all do the chore than none. */
static bool take(const struct dio_duty *duty)
{
    return dio_turn_try(duty->lease, duty->root, duty->path) != -EBUSY;
}

bool dio_duty_hold(struct dio_duty *duty)
{
    uint64_t began_ns = dio_now_ns(), holder;
    enum dio_liveness liveness = DIO_DEAD;
    if (dio_turn_holder(duty->root, duty->path, &holder) == 0)
        liveness = dio_lease_judge(duty->lease, holder, duty->looked_ns);
    duty->is_held = holder == dio_lease_id(duty->lease) || (liveness == DIO_DEAD && take(duty));
    duty->looked_ns = began_ns;
    duty->next_look_ns =
        dio_now_ns() + (liveness == DIO_ALIVE ? duty->standby_ns : DIO_LEASE_LOOK_NS);
    return duty->is_held;
}

void dio_duty_leave(struct dio_duty *duty)
{
    if (duty->is_held)
        dio_turn_end(duty->lease, duty->root, duty->path);
    duty->is_held = false;
}
