#include "derive/view.h"

#include "base/error.h"

#include <errno.h>

/* An attribute, or a box with its notes. */
struct mention {
    const char *variable;
    const char *attribute; /* NULL for a box */
    struct dio_rank_part *rank_part;
    struct dio_index entries;
    size_t note_count;
};

typedef DIO_ARRAY(struct mention) mention_list;

/* What is visible of a tile. */
struct fragment {
    size_t tile;
    struct dio_box box;
};

struct assembly {
    struct dio_variable stored;
    DIO_ARRAY(struct mention) boxes; /* one for each tile */
    DIO_ARRAY(struct fragment) fragments;
};

static void *allocate(struct dio_view *view, size_t size)
{
    void *memory = dio_must_allocate(size + 1);
    dio_array_add(&view->owned, memory);
    return memory;
}

static void add_mentions(mention_list *mentions, struct dio_rank_part *rank_part)
{
    size_t start = 0, end = 0;
    struct mention *box = NULL;
    for (struct dio_entry entry; dio_index_next(&rank_part->index, &end, &entry); start = end) {
        if (entry.kind != DIO_ENTRY_NOTE) {
            bool is_box = entry.kind == DIO_ENTRY_BOX;
            struct mention mention = {entry.variable,
                                      is_box ? NULL : entry.name,
                                      rank_part,
                                      {rank_part->index.bytes + start, end - start}};
            dio_array_add(mentions, mention);
            box = is_box ? &mentions->items[mentions->count - 1] : NULL;
        } else if (box) {
            box->entries.size += end - start;
            box->note_count++;
        }
    }
}

/* A variable's boxes, then its attributes by name; each by rank, and then as they were put. */
static int in_order(const void *a, const void *b)
{
    const struct mention *left = a, *right = b;
    int order = strcmp(left->variable, right->variable);
    if (!order)
        order = strcmp(left->attribute ? left->attribute : "",
                       right->attribute ? right->attribute : "");
    if (!order && left->rank_part != right->rank_part)
        order = left->rank_part < right->rank_part ? -1 : 1;
    return order ? order : left->entries.bytes < right->entries.bytes ? -1 : 1;
}

static dart_attribute next_attribute(struct dio_view *view, const struct dio_index *entries,
                                     size_t *position)
{
    struct dio_entry entry;
    dio_index_next(entries, position, &entry);
    size_t size = entry.count * dio_type_bytes(entry.type);
    void *values = allocate(view, size);
    if (size > 0)
        memcpy(values, entry.values, size);
    return (dart_attribute){entry.name, entry.type, entry.count, values};
}

/* As with boxes, the lowest rank's last word counts. */
static const dart_attribute *list_attributes(struct dio_view *view, const struct mention *first,
                                             const struct mention *end, size_t *count)
{
    dart_attribute *attributes = allocate(view, (size_t)(end - first) * sizeof *attributes);
    while (first < end) {
        const struct mention *chosen = first;
        for (; first < end && strcmp(first->attribute, chosen->attribute) == 0; first++)
            chosen = first->rank_part == chosen->rank_part ? first : chosen;
        attributes[(*count)++] = next_attribute(view, &chosen->entries, &(size_t){0});
    }
    return attributes;
}

static const dart_attribute *list_notes(struct dio_view *view, const struct mention *box)
{
    dart_attribute *notes = allocate(view, box->note_count * sizeof *notes);
    size_t position = 0;
    dio_index_next(&box->entries, &position, &(struct dio_entry){0});
    for (size_t i = 0; i < box->note_count; i++)
        notes[i] = next_attribute(view, &box->entries, &position);
    return notes;
}

static bool is_within(const dart_selection *selection, const dart_info *info)
{
    for (int d = 0; d < info->ndim; d++) {
        uint64_t start = selection->start[d], count = selection->count[d];
        if (selection->stride[d] == 0)
            return false;
        if (count > 0 && (start >= info->shape[d] ||
                          count - 1 > (info->shape[d] - 1 - start) / selection->stride[d]))
            return false;
    }
    return true;
}

static int narrow(dart_variable *variable, const struct dio_operator *selector, bool *dropped)
{
    dart_info *info = &variable->info;
    dart_selection selection = {0};
    for (int d = 0; d < info->ndim; d++) {
        selection.count[d] = info->shape[d];
        selection.stride[d] = 1;
    }
    dart_complaint complaint = {""};
    int result =
        selector->hooks->select(selector->state, variable->name, info, &selection, &complaint);
    *dropped = selection.drop;
    if (result || *dropped)
        return dio_operator_result(selector, result, &complaint);
    if (!is_within(&selection, info))
        return dio_fail(-EINVAL, "the operator %s selects what is not within %s, of shape %s",
                        selector->name, variable->name,
                        dio_format_dims(info->ndim, info->shape).text);
    for (int d = 0; d < info->ndim; d++) {
        info->shape[d] = selection.count[d];
        variable->origin[d] += selection.count[d] ? selection.start[d] * variable->stride[d] : 0;
        variable->stride[d] *= selection.count[d] > 1 ? selection.stride[d] : 1;
    }
    return 0;
}

/* How many selected elements lie before a stored position. */
static uint64_t selected_before(const dart_variable *variable, int d, uint64_t position)
{
    if (position <= variable->origin[d])
        return 0;
    return dio_min(variable->info.shape[d],
                   (position - variable->origin[d] - 1) / variable->stride[d] + 1);
}

static struct dio_box selected_of(const dart_variable *variable, const struct dio_box *stored)
{
    struct dio_box box = {stored->ndim};
    for (int d = 0; d < box.ndim; d++) {
        box.start[d] = selected_before(variable, d, stored->start[d]);
        box.count[d] =
            selected_before(variable, d, stored->start[d] + stored->count[d]) - box.start[d];
    }
    return box;
}

static int add_fragment(void *context, const struct dio_tile *tile, const struct dio_box *part)
{
    struct assembly *assembly = context;
    if (tile)
        dio_array_add(&assembly->fragments,
                      ((struct fragment){(size_t)(tile - assembly->stored.tiles), *part}));
    return 0;
}

static int by_tile(const void *a, const void *b)
{
    const struct fragment *left = a, *right = b;
    if (left->tile != right->tile)
        return left->tile < right->tile ? -1 : 1;
    return memcmp(left->box.start, right->box.start, sizeof left->box.start);
}

/* A tile that nothing hides may still have been cut up on the way. It must come out as it did when
 * its rank was alone, or the rank would be derived twice. */
static void mend_fragments(struct assembly *assembly)
{
    dio_array_sort(&assembly->fragments, by_tile);
    struct fragment *fragments = assembly->fragments.items;
    size_t count = assembly->fragments.count, kept = 0;
    for (size_t first = 0, end = 0; first < count; first = end) {
        size_t tile = fragments[first].tile;
        const struct dio_box *whole = &assembly->stored.tiles[tile].box;
        uint64_t visible = 0;
        for (; end < count && fragments[end].tile == tile; end++)
            visible += dio_box_volume(&fragments[end].box);
        if (visible == dio_box_volume(whole))
            fragments[kept++] = (struct fragment){tile, *whole};
        else
            while (first < end)
                fragments[kept++] = fragments[first++];
    }
    assembly->fragments.count = kept;
}

static struct dio_home *list_parts(struct dio_view *view, const struct assembly *assembly,
                                   dart_variable *variable)
{
    dart_part *parts = allocate(view, assembly->fragments.count * sizeof *parts);
    struct dio_home *homes = allocate(view, assembly->fragments.count * sizeof *homes);
    variable->parts = parts;
    for (size_t i = 0; i < assembly->fragments.count; i++) {
        const struct fragment *fragment = &assembly->fragments.items[i];
        const struct dio_tile *tile = &assembly->stored.tiles[fragment->tile];
        const struct mention *mention = &assembly->boxes.items[fragment->tile];
        struct dio_box box = selected_of(variable, &fragment->box);
        if (dio_box_volume(&box) == 0)
            continue;
        homes[variable->part_count] = (struct dio_home){mention->rank_part, *tile};
        dart_part *part = &parts[variable->part_count++];
        *part = (dart_part){.rank = tile->rank,
                            .is_whole_box = dio_box_volume(&box) == dio_box_volume(&tile->box),
                            .notes = list_notes(view, mention),
                            .note_count = mention->note_count};
        memcpy(part->start, box.start, sizeof box.start);
        memcpy(part->count, box.count, sizeof box.count);
    }
    return homes;
}

/* The mentions from `attributes` to `end` are the variable's. */
static int present(struct dio_view *view, struct assembly *assembly, struct dio_stage stage,
                   const struct mention *attributes, const struct mention *end)
{
    const dart_info *info = &assembly->stored.info;
    dart_variable variable = {assembly->stored.name, *info, dio_type_bytes(info->type)};
    for (int d = 0; d < info->ndim; d++)
        variable.stride[d] = 1;
    for (const struct dio_operator *each = stage.chain->operators; each <= stage.which; each++) {
        bool dropped = false;
        int error = each->hooks->select ? narrow(&variable, each, &dropped) : 0;
        if (error || dropped)
            return error;
    }
    struct dio_box everything = dio_box_make(info->ndim, NULL, info->shape);
    int error = dio_variable_each_part(&assembly->stored, &everything, add_fragment, assembly);
    if (error)
        return error;
    mend_fragments(assembly);
    struct dio_home *homes = list_parts(view, assembly, &variable);
    variable.attributes = list_attributes(view, attributes, end, &variable.attribute_count);
    dio_array_add(&view->variables, variable);
    dio_array_add(&view->homes, homes); /* NOLINT(bugprone-sizeof-expression) */
    return 0;
}

static int add_variable(struct dio_view *view, struct dio_stage stage, const struct mention *next,
                        const struct mention *end)
{
    struct assembly assembly = {{next->variable}};
    int error = 0;
    for (; next < end && !next->attribute && !error; next++) {
        error =
            dio_variable_add(&assembly.stored, next->rank_part->writer.rank, &next->entries, NULL);
        if (assembly.stored.tile_count > assembly.boxes.count)
            dio_array_add(&assembly.boxes, *next);
    }
    if (!error && assembly.stored.found)
        error = present(view, &assembly, stage, next, end);
    free(assembly.stored.tiles);
    free(assembly.boxes.items);
    free(assembly.fragments.items);
    return error;
}

int dio_view_build(struct dio_view *view, struct dio_rank_part *rank_parts, size_t count,
                   struct dio_stage stage)
{
    *view = (struct dio_view){0};
    mention_list mentions = {0};
    for (size_t i = 0; i < count; i++)
        add_mentions(&mentions, &rank_parts[i]);
    dio_array_sort(&mentions, in_order);
    const struct mention *all = mentions.items;
    int error = 0;
    for (size_t first = 0, end = 0; first < mentions.count && !error; first = end) {
        while (end < mentions.count && strcmp(all[end].variable, all[first].variable) == 0)
            end++;
        if (all[first].variable[0])
            error = add_variable(view, stage, all + first, all + end);
        else
            view->attributes =
                list_attributes(view, all + first, all + end, &view->attribute_count);
    }
    free(mentions.items);
    return error;
}

void dio_view_free(struct dio_view *view)
{
    for (size_t i = 0; i < view->owned.count; i++)
        free(view->owned.items[i]);
    free(view->owned.items);
    free(view->variables.items);
    free(view->homes.items);
}

static size_t parts_below(const dart_variable *variable, uint64_t rank)
{
    size_t low = 0, high = variable->part_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (variable->parts[middle].rank < rank)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* What one rank writes whole, such as a scalar, most often every rank does. */
static bool is_likely_hidden(const dart_variable *variable, uint32_t rank)
{
    return rank > 0 && variable->part_count == 1 &&
           !memcmp(variable->parts->count, variable->info.shape, sizeof variable->info.shape);
}

void dio_view_confine(struct dio_view *view, uint32_t rank, const struct dio_view *whole)
{
    for (size_t v = 0, w = 0; v < view->variables.count; v++) {
        dart_variable *variable = &view->variables.items[v];
        if (whole || is_likely_hidden(variable, rank))
            variable->part_count = 0;
        for (; whole && w < whole->variables.count; w++) {
            const dart_variable *global = &whole->variables.items[w];
            if (strcmp(global->name, variable->name) != 0)
                continue;
            size_t first = parts_below(global, rank);
            variable->parts = global->parts + first;
            variable->part_count = parts_below(global, (uint64_t)rank + 1) - first;
            view->homes.items[v] = whole->homes.items[w] + first;
            break;
        }
    }
}

uint64_t dio_view_hash(const struct dio_view *view, uint64_t hash)
{
    for (size_t v = 0; v < view->variables.count; v++) {
        const dart_variable *variable = &view->variables.items[v];
        hash = dio_hash_text(hash, variable->name);
        for (size_t p = 0; p < variable->part_count; p++) {
            const dart_part *part = &variable->parts[p];
            hash = dio_hash_more(hash, part->start, sizeof part->start);
            hash = dio_hash_more(hash, part->count, sizeof part->count);
        }
    }
    return hash;
}
