#include "store/janitor.h"

#include "base/background.h"
#include "base/clock.h"
#include "base/daemon.h"
#include "core/jitter.h"
#include "store/commit_log.h"
#include "store/duty.h"
#include "store/fence.h"
#include "store/orphans.h"
#include "store/pins.h"
#include "store/semaphore.h"
#include "store/tenure.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROUND_INTERVAL_NS (30 * DIO_SECOND_NS)
#define GLANCE_INTERVAL_NS (3 * DIO_SECOND_NS) /* to see whether a daemon has come or gone */
#define FINISH_PATIENCE_NS (2 * DIO_SECOND_NS) /* the next janitor does what is left */

struct dio_janitor {
    struct dio_directory *directory;
    struct dio_background thread;
    struct dio_duty duty;
    struct dio_orphans orphans;
    uint64_t last_round_ns, next_round_ns;
    uint64_t roll;  /* the stamp of the directory of leases, as of the last round */
    bool has_doubt; /* about some lease, in this round */
};

static uint64_t roll_now(const struct dio_janitor *janitor)
{
    struct dio_file_status status = {0};
    dio_fs_status(janitor->directory->root, DIO_LEASES, DIO_FS_FRESH, &status);
    return dio_mix(status.modified_ns, status.changed_ns);
}

static int vacate(const struct dio_janitor *janitor, const char *entry)
{
    char turn[sizeof DIO_LEASES "/" + NAME_MAX];
    snprintf(turn, sizeof turn, DIO_LEASES "/%s", entry);
    dio_turn_vacate(janitor->directory->lease, janitor->directory->root, turn);
    return 0;
}

static int remove_if_dead(void *context, const char *entry)
{
    struct dio_janitor *janitor = context;
    struct dio_lease *lease = janitor->directory->lease;
    if (strchr(entry, '~')) /* the turn in which a duty was being taken from a dead daemon */
        return vacate(janitor, entry);
    uint64_t id = dio_lease_id_in(entry);
    enum dio_liveness liveness =
        id ? dio_lease_judge(lease, id, janitor->last_round_ns) : DIO_ALIVE;
    if (liveness == DIO_DEAD)
        dio_lease_remove(lease, id);
    janitor->has_doubt |= liveness == DIO_UNSURE;
    return dio_now_ns() < janitor->orphans.give_up_ns ? 0 : -ECANCELED;
}

static void make_round(struct dio_janitor *janitor)
{
    struct dio_directory *directory = janitor->directory;
    uint64_t began_ns = dio_now_ns();
    janitor->roll = roll_now(janitor);
    janitor->has_doubt = false;
    dio_fs_list(directory->root, DIO_LEASES, remove_if_dead, janitor);
    dio_semaphore_sweep(directory->lease, directory->root);
    uint64_t due_ns = dio_orphans_sweep(&janitor->orphans);
    dio_holds_sweep(directory);
    dio_pins_sweep(directory);
    dio_trash_sweep(&directory->trash);
    dio_log_compact(directory->root);
    janitor->last_round_ns = began_ns;
    janitor->next_round_ns = dio_min(
        due_ns, dio_now_ns() + (janitor->has_doubt ? DIO_LEASE_LOOK_NS : ROUND_INTERVAL_NS));
}

/* A daemon that starts may be the successor of one that crashed, so it brings the round forward. */
static bool is_round_due(const struct dio_janitor *janitor)
{
    return dio_now_ns() >= janitor->next_round_ns || roll_now(janitor) != janitor->roll;
}

static void work_or_stand_by(struct dio_janitor *janitor)
{
    bool was_on_duty = janitor->duty.is_held;
    if (was_on_duty && !is_round_due(janitor))
        return;
    if (!dio_duty_hold(&janitor->duty)) {
        dio_orphans_forget(&janitor->orphans);
        return;
    }
    if (!was_on_duty)
        dio_fence_sweep(janitor->directory->fences);
    make_round(janitor);
}

/* Even a daemon that ends at once has had one look. Among thousands of daemons a round is long, and
 * the janitor then rests for as long as it has worked. */
static struct dio_next_round serve(void *context, bool is_last)
{
    struct dio_janitor *janitor = context;
    uint64_t began_ns = dio_now_ns();
    if (!is_last || !janitor->duty.next_look_ns)
        work_or_stand_by(janitor);
    uint64_t now_ns = dio_now_ns(), next_ns = janitor->duty.next_look_ns;
    if (janitor->duty.is_held)
        next_ns = dio_max(dio_min(janitor->next_round_ns, now_ns + GLANCE_INTERVAL_NS),
                          now_ns + dio_max(now_ns - began_ns, DIO_SECOND_NS / 4));
    return (struct dio_next_round){next_ns, next_ns};
}

struct dio_janitor *dio_janitor_start(struct dio_directory *directory)
{
    struct dio_janitor *janitor = dio_must_allocate(sizeof *janitor);
    janitor->directory = directory;
    dio_duty_init(&janitor->duty, directory->lease, directory->root, "janitor", ROUND_INTERVAL_NS);
    dio_orphans_init(&janitor->orphans, directory->lease, &directory->trash);
    dio_background_start(&janitor->thread, "janitor", serve, janitor);
    return janitor;
}

void dio_janitor_finish(struct dio_janitor *janitor)
{
    if (!janitor)
        return;
    janitor->orphans.give_up_ns = dio_now_ns() + FINISH_PATIENCE_NS;
    dio_background_finish(&janitor->thread);
    dio_duty_leave(&janitor->duty);
    dio_orphans_forget(&janitor->orphans);
    free(janitor);
}
