/* What the commit log cannot vouch for. */
#include "inspect/inventory.h"

#include "base/error.h"
#include "core/name.h"
#include "store/commit_log.h"
#include "store/steps.h"

#include <inttypes.h>
#include <stdio.h>

/* With this thread's error text as the reason. */
static void add_fault(struct inventory *inventory, const char *name, enum item_state state)
{
    struct item item = {must_copy(name)};
    item_fail(&item, state);
    dio_array_add(&inventory->items, item);
}

static void add_damaged_segment(struct inventory *inventory, struct dio_log_damage damage)
{
    char name[64];
    snprintf(name, sizeof name, DIO_RESERVED_PREFIX "/commits/%s",
             dio_segment_name(damage.segment).text);
    dio_fail(-EBADMSG, "the record at byte %" PRIu64 " of the commit log is lost", damage.offset);
    add_fault(inventory, name, ITEM_DAMAGED);
}

static void add_if_in_doubt(struct inventory *inventory, const char *directory,
                            struct dio_step_name name)
{
    char series[DIO_NAME_MAX_BYTES + 1];
    snprintf(series, sizeof series, "%.*s", (int)name.series_length, directory);
    struct dio_step step;
    if (dio_step_judge(&inventory->catalog, series, name.step, inventory->began_ns, &step) != 0 ||
        !dio_step_is_in_doubt(&step))
        return;
    dio_step_fail_in_doubt(series, &step);
    add_fault(inventory, directory, ITEM_DOUBTFUL);
}

void add_doubts(struct inventory *inventory)
{
    char judged[DIO_NAME_MAX_BYTES + 1] = "";
    for (size_t i = 0, count = inventory->items.count; i < count; i++) {
        const struct item *item = &inventory->items.items[i];
        struct dio_step_name name;
        if (item->is_original || item->step_length || item->state == ITEM_MISSING ||
            !dio_parse_part_name(item->name, &name))
            continue;
        int length = (int)(dio_path_last_part(item->name) - 1 - item->name);
        if (strncmp(judged, item->name, (size_t)length) == 0 && !judged[length])
            continue;
        snprintf(judged, sizeof judged, "%.*s", length, item->name);
        add_if_in_doubt(inventory, judged, name);
    }
    for (size_t i = 0; i < inventory->catalog.damage.count; i++)
        add_damaged_segment(inventory, inventory->catalog.damage.items[i]);
}
