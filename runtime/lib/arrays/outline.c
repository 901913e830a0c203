#include "arrays/outline.h"

#include "base/checksum.h"
#include "core/packer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* The first byte says which kinds of marks are all there. The numbers are stored. */
enum {
    LISTS_BOXES = 1,
    LISTS_ATTRIBUTES = 2,
};

enum {
    ATTRIBUTE_TAG = 255, /* in the place of a box's ndim */
    BOUNDS_MAX = 4,      /* for each variable */
    VARIABLES_MAX = DIO_OUTLINE_MAX_BYTES / 9,
    ATTRIBUTES_MAX = DIO_OUTLINE_MAX_BYTES / 5,
};

/* An attribute, or a box that bounds some of a variable's. */
struct mark {
    bool is_attribute;
    uint32_t key, form;
    struct dio_box bound;
};

/* LEB128. */
static void pack_varint(struct dio_packer *packer, uint64_t *value)
{
    uint64_t rest = *value, decoded = 0;
    uint8_t byte = 0x80;
    for (unsigned shift = 0; (byte & 0x80) && !packer->failed; shift += 7, rest >>= 7) {
        byte = (uint8_t)((rest & 0x7f) | (rest > 0x7f ? 0x80 : 0));
        dio_pack_u8(packer, &byte);
        dio_pack_require(packer, shift < 56 || byte < 0x80); /* a size has 63 bits */
        decoded |= (uint64_t)(byte & 0x7f) << shift;
    }
    *value = decoded;
}

static void pack_mark(struct dio_packer *packer, struct mark *mark)
{
    uint8_t tag = mark->is_attribute ? ATTRIBUTE_TAG : (uint8_t)mark->bound.ndim;
    dio_pack_u8(packer, &tag);
    dio_pack_u32(packer, &mark->key);
    mark->is_attribute = tag == ATTRIBUTE_TAG;
    if (mark->is_attribute)
        return;
    dio_pack_u32(packer, &mark->form);
    dio_pack_require(packer, tag <= DART_MAX_DIMS && mark->form != 0);
    mark->bound.ndim = packer->failed ? 0 : tag;
    for (int d = 0; d < mark->bound.ndim; d++) {
        pack_varint(packer, &mark->bound.start[d]);
        pack_varint(packer, &mark->bound.count[d]);
    }
}

struct dio_query dio_query_boxes(const char *variable, const struct dio_box *region)
{
    return (struct dio_query){.key = (uint32_t)dio_checksum(variable, strlen(variable)),
                              .region = region ? *region : (struct dio_box){0}};
}

struct dio_query dio_query_attribute(const char *variable, const char *attribute)
{
    char names[2 * DIO_VARIABLE_NAME_MAX_BYTES + sizeof "//"];
    snprintf(names, sizeof names, "%s//%s", variable, attribute ? attribute : "");
    return (struct dio_query){true, (uint32_t)dio_checksum(names, strlen(names))};
}

static uint32_t form_of(const struct dio_entry *entry)
{
    uint64_t words[1 + DART_MAX_DIMS] = {entry->type};
    size_t shape_bytes = (size_t)entry->box.ndim * sizeof *words;
    memcpy(words + 1, entry->shape, shape_bytes);
    return (uint32_t)dio_checksum(words, sizeof *words + shape_bytes) | 1;
}

/* Making one. */

struct sketch {
    uint32_t key, form;
    size_t bound_count;
    struct dio_box bounds[BOUNDS_MAX + 1];
};

struct draft {
    uint8_t lists;
    size_t variable_count, attribute_count;
    struct sketch variables[VARIABLES_MAX];
    uint32_t attributes[ATTRIBUTES_MAX];
};

static struct dio_box hull(const struct dio_box *a, const struct dio_box *b)
{
    if (dio_box_volume(a) == 0 || dio_box_volume(b) == 0)
        return dio_box_volume(a) == 0 ? *b : *a;
    struct dio_box both = {a->ndim};
    for (int d = 0; d < a->ndim; d++) {
        both.start[d] = dio_min(a->start[d], b->start[d]);
        both.count[d] =
            dio_max(a->start[d] + a->count[d], b->start[d] + b->count[d]) - both.start[d];
    }
    return both;
}

/* Joins the two bounds whose hull adds the fewest elements, if it must or if that adds none. */
static bool join_nearest(struct sketch *sketch, size_t bounds_max)
{
    struct dio_box *bounds = sketch->bounds;
    size_t first = 0, second = 0;
    double least_added = INFINITY;
    for (size_t j = 1; j < sketch->bound_count; j++) {
        for (size_t i = 0; i < j; i++) {
            struct dio_box both = hull(&bounds[i], &bounds[j]);
            double added = (double)(dio_box_volume(&both) - dio_box_volume(&bounds[i])) -
                           (double)dio_box_volume(&bounds[j]);
            if (added < least_added) {
                least_added = added;
                first = i;
                second = j;
            }
        }
    }
    if (sketch->bound_count <= bounds_max && least_added > 0)
        return false;
    bounds[first] = hull(&bounds[first], &bounds[second]);
    bounds[second] = bounds[--sketch->bound_count];
    return true;
}

static void simplify(struct sketch *sketch, size_t bounds_max)
{
    while (join_nearest(sketch, bounds_max))
        continue;
}

static void note_box(struct draft *draft, const struct dio_entry *entry)
{
    uint32_t key = dio_query_boxes(entry->variable, NULL).key, form = form_of(entry);
    struct sketch *sketch = draft->variables, *end = sketch + draft->variable_count;
    while (sketch < end && (sketch->key != key || sketch->form != form ||
                            sketch->bounds[0].ndim != entry->box.ndim))
        sketch++;
    if (sketch == draft->variables + VARIABLES_MAX) {
        draft->lists = 0;
        return;
    }
    if (sketch == end)
        draft->variables[draft->variable_count++] = (struct sketch){key, form};
    sketch->bounds[sketch->bound_count++] = entry->box;
    simplify(sketch, BOUNDS_MAX);
}

static void note_attribute(struct draft *draft, const char *variable, const char *attribute)
{
    uint32_t key = dio_query_attribute(variable, attribute).key;
    for (size_t i = 0; i < draft->attribute_count; i++) {
        if (draft->attributes[i] == key)
            return;
    }
    if (draft->attribute_count == ATTRIBUTES_MAX)
        draft->lists &= (uint8_t)~LISTS_ATTRIBUTES;
    else
        draft->attributes[draft->attribute_count++] = key;
}

static void note_entries(struct draft *draft, const struct dio_index *index)
{
    draft->lists = LISTS_BOXES | LISTS_ATTRIBUTES;
    draft->variable_count = draft->attribute_count = 0;
    size_t position = 0;
    for (struct dio_entry entry; draft->lists && dio_index_next(index, &position, &entry);) {
        if (entry.kind == DIO_ENTRY_BOX) {
            note_box(draft, &entry);
        } else if (entry.kind == DIO_ENTRY_ATTRIBUTE) {
            note_attribute(draft, entry.variable, NULL);
            note_attribute(draft, entry.variable, entry.name);
        }
    }
}

/* Returns 0 if it does not fit. */
static size_t encode(struct draft *draft, uint8_t outline[DIO_OUTLINE_MAX_BYTES])
{
    struct dio_packer packer = {.output = outline, .size = DIO_OUTLINE_MAX_BYTES};
    dio_pack_u8(&packer, &draft->lists);
    for (size_t i = 0; (draft->lists & LISTS_BOXES) && i < draft->variable_count; i++) {
        const struct sketch *sketch = &draft->variables[i];
        for (size_t b = 0; b < sketch->bound_count; b++)
            pack_mark(&packer, &(struct mark){false, sketch->key, sketch->form, sketch->bounds[b]});
    }
    for (size_t i = 0; (draft->lists & LISTS_ATTRIBUTES) && i < draft->attribute_count; i++)
        pack_mark(&packer, &(struct mark){true, draft->attributes[i]});
    return packer.failed ? 0 : packer.used;
}

static size_t encode_what_fits(struct draft *draft, uint8_t outline[DIO_OUTLINE_MAX_BYTES])
{
    size_t size = encode(draft, outline);
    if (size > 0)
        return size;
    for (size_t i = 0; i < draft->variable_count; i++)
        simplify(&draft->variables[i], 1);
    size = encode(draft, outline);
    if (size > 0)
        return size;
    draft->lists &= (uint8_t)~LISTS_ATTRIBUTES;
    return encode(draft, outline);
}

size_t dio_outline_make(const struct dio_index *index, uint8_t outline[DIO_OUTLINE_MAX_BYTES])
{
    if (index->size == 0)
        return 0;
    size_t size = 0;
    struct draft *draft = malloc(sizeof *draft);
    if (draft) {
        note_entries(draft, index);
        size = encode_what_fits(draft, outline);
        free(draft);
    }
    if (size == 0)
        outline[size++] = 0; /* it lists nothing */
    return size;
}

/* Reading one. */

static void match_mark(const struct mark *mark, const struct dio_query *query,
                       struct dio_outline_match *match)
{
    if (mark->is_attribute != query->of_attributes || mark->key != query->key)
        return;
    const struct dio_box *region = &query->region;
    match->may_hold |= region->ndim == 0 || (region->ndim == mark->bound.ndim &&
                                             dio_box_intersect(region, &mark->bound, NULL));
    if (match->least_form == 0 || mark->form < match->least_form)
        match->least_form = mark->form;
    if (mark->form > match->greatest_form)
        match->greatest_form = mark->form;
}

struct dio_outline_match dio_outline_match(const uint8_t *outline, size_t size,
                                           const struct dio_query *query)
{
    struct dio_packer packer = {.input = outline, .size = size};
    uint8_t lists = 0;
    dio_pack_u8(&packer, &lists);
    dio_pack_require(&packer, lists <= (LISTS_BOXES | LISTS_ATTRIBUTES) &&
                                  lists & (query->of_attributes ? LISTS_ATTRIBUTES : LISTS_BOXES));
    struct dio_outline_match match = {0};
    while (!packer.failed && packer.used < size) {
        struct mark mark = {0};
        pack_mark(&packer, &mark);
        match_mark(&mark, query, &match);
    }
    return packer.failed ? (struct dio_outline_match){.may_hold = true} : match;
}
