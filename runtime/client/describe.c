/* The calls of dartio.h that read a step's attributes, and list what it holds. */
#include "client/client.h"
#include "client/step.h"

#include <errno.h>
#include <search.h>
#include <stdlib.h>

struct lookup {
    const char *variable, *name;
    bool found;
    struct dio_entry entry;

    bool wants_values;
    dart_type type;
    size_t count;
    void *values;
};

static bool is_attribute_of(const struct dio_entry *entry, const char *variable)
{
    return entry->kind == DIO_ENTRY_ATTRIBUTE && strcmp(entry->variable, variable) == 0;
}

/* As with boxes, the lowest rank's last word counts. */
static int look_in(void *context, uint32_t rank, const struct dio_index *index)
{
    struct lookup *lookup = context;
    (void)rank;
    if (lookup->found)
        return 0;
    size_t position = 0;
    for (struct dio_entry entry; dio_index_next(index, &position, &entry);) {
        if (is_attribute_of(&entry, lookup->variable) && strcmp(entry.name, lookup->name) == 0) {
            lookup->found = true;
            lookup->entry = entry;
        }
    }
    return 0;
}

static bool is_found(void *context)
{
    return ((struct lookup *)context)->found;
}

static int copy_values(const struct lookup *lookup)
{
    const struct dio_entry *entry = &lookup->entry;
    if (entry->type != lookup->type || entry->count != lookup->count)
        return dio_fail(-EINVAL, "the attribute %s is %zu of %s, not %zu of %s", lookup->name,
                        (size_t)entry->count, dio_type_name(entry->type), lookup->count,
                        dio_type_name(lookup->type));
    if (entry->count > 0)
        memcpy(lookup->values, entry->values, entry->count * dio_type_bytes(entry->type));
    return 0;
}

static int look_up(struct dio_step_view *step, void *context)
{
    struct lookup *lookup = context;
    lookup->found = false;
    struct dio_query query = dio_query_attribute(lookup->variable, lookup->name);
    int error =
        dio_step_search(step, (struct dio_step_search){query, NULL, look_in, is_found, lookup});
    if (!error && !lookup->found)
        return dio_fail(-ENOENT, "%.255s has no attribute '%.255s'",
                        lookup->variable[0] ? lookup->variable : "the step", lookup->name);
    return error || !lookup->wants_values ? error : copy_values(lookup);
}

int dart_inquire_attribute(dart_client *client, const char *series, uint64_t step,
                           const char *variable, const char *attribute, dart_type *type,
                           size_t *count)
{
    if (!attribute || !type || !count)
        return dio_fail(-EINVAL,
                        "the attribute's name is NULL, or there is nowhere to put the answer");
    struct lookup lookup = {variable ? variable : "", attribute};
    int error = dio_with_step(client, series, step, look_up, &lookup);
    if (!error) {
        *type = lookup.entry.type;
        *count = lookup.entry.count;
    }
    return error;
}

int dart_get_attribute(dart_client *client, const char *series, uint64_t step, const char *variable,
                       const char *attribute, dart_type type, size_t count, void *values)
{
    if (!attribute || (!values && count > 0))
        return dio_fail(-EINVAL,
                        "the attribute's name is NULL, or there is nowhere to put its values");
    struct lookup lookup = {
        variable ? variable : "", attribute, .wants_values = true, type, count, values};
    return dio_with_step(client, series, step, look_up, &lookup);
}

struct listing {
    const char *variable; /* whose attributes are wanted, or NULL for the variables */
    void *names;          /* a tree of copies, for tsearch */
};

static int compare_names(const void *a, const void *b)
{
    return strcmp(a, b);
}

static int add_name(struct listing *listing, const char *name)
{
    if (tfind(name, &listing->names, compare_names))
        return 0;
    char *copy = strdup(name);
    if (copy && tsearch(copy, &listing->names, compare_names))
        return 0;
    free(copy);
    return dio_fail(-ENOMEM, "out of memory");
}

static int add_names(void *context, uint32_t rank, const struct dio_index *index)
{
    struct listing *listing = context;
    (void)rank;
    int error = 0;
    size_t position = 0;
    for (struct dio_entry entry; !error && dio_index_next(index, &position, &entry);) {
        if (listing->variable && is_attribute_of(&entry, listing->variable))
            error = add_name(listing, entry.name);
        else if (!listing->variable && entry.kind == DIO_ENTRY_BOX)
            error = add_name(listing, entry.variable);
    }
    return error;
}

static int collect_names(struct dio_step_view *step, void *context)
{
    struct listing *listing = context;
    tdestroy(listing->names, free);
    listing->names = NULL;
    struct dio_query query = listing->variable ? dio_query_attribute(listing->variable, NULL)
                                               : (struct dio_query){DIO_QUERY_ANYTHING};
    return dio_step_search(step, (struct dio_step_search){query, NULL, add_names, NULL, listing});
}

struct recipient {
    dart_name_visitor *visit;
    void *context;
};

/* twalk passes no context, and twalk_r needs glibc 2.30. */
static _Thread_local struct recipient walk_recipient;

static void hand_over(const void *node, VISIT moment, int depth)
{
    (void)depth;
    struct recipient recipient = walk_recipient;
    if (moment == postorder || moment == leaf)
        recipient.visit(recipient.context, *(const char *const *)node);
    walk_recipient = recipient; /* which may have listed something else */
}

static int list(dart_client *client, const char *series, uint64_t step, const char *variable,
                struct recipient recipient)
{
    if (!recipient.visit)
        return dio_fail(-EINVAL, "the function to call is NULL");
    struct listing listing = {variable};
    int error = dio_with_step(client, series, step, collect_names, &listing);
    walk_recipient = recipient;
    if (!error)
        twalk(listing.names, hand_over);
    tdestroy(listing.names, free);
    return error;
}

int dart_list_variables(dart_client *client, const char *series, uint64_t step,
                        dart_name_visitor *visit, void *context)
{
    return list(client, series, step, NULL, (struct recipient){visit, context});
}

int dart_list_attributes(dart_client *client, const char *series, uint64_t step,
                         const char *variable, dart_name_visitor *visit, void *context)
{
    return list(client, series, step, variable ? variable : "", (struct recipient){visit, context});
}
