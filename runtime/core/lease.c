#include "core/lease.h"

/* Whatever kept a watcher from looking, such as a suspended job or a file server's failover, may
 * have kept the owner from renewing. So a long gap counts for no more than this, which leaves the
 * owner time to renew afterwards. */
#define GAP_COUNTED_MAX_NS (2 * DIO_LEASE_RENEWAL_NS)

/* A stamp in whole seconds may be a second older than its renewal, and clocks differ in rate. */
#define TRUSTED_NS (DIO_LEASE_LIFE_NS - 2 * DIO_SECOND_NS)

void dio_watch_note(struct dio_watch *watch, struct dio_call_time look, uint64_t stamp)
{
    if (look.began_ns < watch->last_look.ended_ns)
        return; /* of two looks that overlap, either may have seen the later stamp */
    if (watch->has_looked && stamp == watch->stamp) {
        watch->still_ns += dio_min(look.began_ns - watch->counted_ns, GAP_COUNTED_MAX_NS);
        watch->counted_ns = look.began_ns;
    } else {
        watch->has_sign = watch->has_looked;
        watch->sign_ns = watch->last_look.began_ns;
        watch->still_ns = 0;
        watch->counted_ns = look.ended_ns;
    }
    watch->has_looked = true;
    watch->stamp = stamp;
    watch->last_look = look;
}

enum dio_liveness dio_watch_judge(const struct dio_watch *watch, uint64_t since_ns)
{
    if (watch->still_ns >= DIO_LEASE_LIFE_NS)
        return DIO_DEAD;
    return watch->has_sign && watch->sign_ns >= since_ns ? DIO_ALIVE : DIO_UNSURE;
}

static bool has_lapsed(const struct dio_renewals *renewals, uint64_t now_ns)
{
    return now_ns >= renewals->renewed_ns + TRUSTED_NS;
}

void dio_renewals_note(struct dio_renewals *renewals, struct dio_call_time renewal,
                       bool was_removed)
{
    if (was_removed || has_lapsed(renewals, renewal.ended_ns))
        renewals->term++;
    renewals->renewed_ns = renewal.began_ns;
}

uint64_t dio_renewals_term(struct dio_renewals *renewals, uint64_t now_ns)
{
    if (has_lapsed(renewals, now_ns))
        renewals->term++;
    return renewals->term;
}
