#include "inspect/inventory.h"

#include "base/json.h"

struct part {
    const struct item *item;
    struct dio_step_name name;
};

static int compare_steps(const struct part *a, const struct part *b)
{
    int order =
        memcmp(a->item->name, b->item->name, dio_min(a->name.series_length, b->name.series_length));
    order = order ? order : dio_compare(a->name.series_length, b->name.series_length);
    return order ? order : dio_compare(a->name.step, b->name.step);
}

static int by_step_and_rank(const void *a, const void *b)
{
    const struct part *left = a, *right = b;
    int order = compare_steps(left, right);
    return order ? order
                 : dio_compare(left->item->provenance.commit.rank,
                               right->item->provenance.commit.rank);
}

static void print_step(const struct part *part, const struct dio_step *step)
{
    struct dio_json json = dio_json_start(stdout, 0);
    dio_json_text(&json, "kind", "step");
    dio_json_bytes(&json, "series", part->item->name, part->name.series_length);
    dio_json_integer(&json, "step", step->number);
    dio_json_bool(&json, "complete", dio_step_is_complete(step));
    dio_json_integer(&json, "writers", step->first.commit.writers);
    dio_json_integer(&json, "parts", step->matching);
    dio_json_integer(&json, "other_parts", step->parts - step->matching);
    dio_json_integer(&json, "size_bytes", step->size_bytes);
    dio_json_integer(&json, "unix_time_s", step->unix_time_ns / DIO_SECOND_NS);
    dio_json_finish(&json);
}

static void print_steps(const struct part *parts, size_t count)
{
    for (size_t first = 0, end = 0; first < count; first = end) {
        struct dio_step step = {.number = parts[first].name.step};
        while (end < count && compare_steps(&parts[first], &parts[end]) == 0)
            dio_step_add(&step, &parts[end++].item->provenance);
        print_step(&parts[first], &step);
    }
}

int list(const struct inventory *inventory)
{
    DIO_ARRAY(struct part) parts = {0};
    for (size_t i = 0; i < inventory->items.count; i++) {
        struct part part = {&inventory->items.items[i]};
        if (part.item->state == ITEM_COMMITTED &&
            dio_parse_step_name(part.item->name, &part.item->provenance.commit, &part.name))
            dio_array_add(&parts, part);
        else if (part.item->step_length ||
                 (part.item->state != ITEM_MISSING && part.item->state != ITEM_REMOVED))
            item_print(part.item);
    }
    dio_array_sort(&parts, by_step_and_rank);
    print_steps(parts.items, parts.count);
    free(parts.items);
    return 0;
}
