#include "arrays/outline.h"

#include "base/checksum.h"
#include "core/packer.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The first byte says which kinds of names are all there. The numbers are stored. */
enum {
    LISTS_BOXES = 1,
    LISTS_ATTRIBUTES = 2,
};

enum {
    BOUNDS_MAX = 4,
    KEYS_MAX = DIO_OUTLINE_MAX_BYTES / sizeof(uint32_t),
};

/* Where a variable's boxes lie. Most of a rank's variables lie alike, so a place is stored once,
 * with the keys of all that have it. Attributes have the place with no form and no bounds. */
struct place {
    uint32_t form;
    uint8_t bound_count;
    struct dio_box bounds[BOUNDS_MAX + 1]; /* the last is for joining */
};

static void pack_place(struct dio_packer *packer, struct place *place, uint16_t *key_count)
{
    dio_pack_u32(packer, &place->form);
    dio_pack_u8(packer, &place->bound_count);
    dio_pack_require(packer, place->bound_count <= BOUNDS_MAX &&
                                 (place->bound_count == 0) == (place->form == 0));
    for (size_t i = 0; i < place->bound_count && !packer->failed; i++)
        dio_pack_box(packer, &place->bounds[i]);
    dio_pack_u16(packer, key_count);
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
    uint32_t key;
    bool is_encoded;
    struct place place;
};

struct draft {
    uint8_t lists;
    uint16_t variable_count, attribute_count;
    uint32_t attributes[KEYS_MAX];
    struct sketch variables[KEYS_MAX];
};

/* Joins the two bounds whose hull adds the fewest elements, if it must or if that adds none. */
static bool join_nearest(struct place *place, size_t bounds_max)
{
    struct dio_box *bounds = place->bounds;
    size_t first = 0, second = 0;
    double least_added = INFINITY;
    for (size_t j = 1; j < place->bound_count; j++) {
        for (size_t i = 0; i < j; i++) {
            struct dio_box both = dio_box_hull(&bounds[i], &bounds[j]);
            double added = (double)(dio_box_volume(&both) - dio_box_volume(&bounds[i])) -
                           (double)dio_box_volume(&bounds[j]);
            if (added < least_added) {
                least_added = added;
                first = i;
                second = j;
            }
        }
    }
    if (place->bound_count <= bounds_max && least_added > 0)
        return false;
    bounds[first] = dio_box_hull(&bounds[first], &bounds[second]);
    bounds[second] = bounds[--place->bound_count];
    return true;
}

static void simplify(struct place *place, size_t bounds_max)
{
    while (join_nearest(place, bounds_max))
        continue;
}

static void note_box(struct draft *draft, const struct dio_entry *entry)
{
    uint32_t key = dio_query_boxes(entry->variable, NULL).key, form = form_of(entry);
    struct sketch *sketch = draft->variables, *end = sketch + draft->variable_count;
    while (sketch < end && (sketch->key != key || sketch->place.form != form ||
                            sketch->place.bounds[0].ndim != entry->box.ndim))
        sketch++;
    if (sketch == draft->variables + KEYS_MAX) {
        draft->lists = 0;
        return;
    }
    if (sketch == end)
        draft->variables[draft->variable_count++] = (struct sketch){key, .place = {form}};
    sketch->place.bounds[sketch->place.bound_count++] = entry->box;
    simplify(&sketch->place, BOUNDS_MAX);
}

static void note_attribute(struct draft *draft, const char *variable, const char *attribute)
{
    uint32_t key = dio_query_attribute(variable, attribute).key;
    for (size_t i = 0; i < draft->attribute_count; i++) {
        if (draft->attributes[i] == key)
            return;
    }
    if (draft->attribute_count == KEYS_MAX)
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

static bool is_same_place(const struct place *a, const struct place *b)
{
    bool same = a->form == b->form && a->bound_count == b->bound_count;
    for (size_t i = 0; same && i < a->bound_count; i++)
        same = a->bounds[i].ndim == b->bounds[i].ndim &&
               dio_box_contains(&a->bounds[i], &b->bounds[i]) &&
               dio_box_contains(&b->bounds[i], &a->bounds[i]);
    return same;
}

static void encode_place(struct dio_packer *packer, struct place place, uint32_t *keys,
                         uint16_t key_count)
{
    pack_place(packer, &place, &key_count);
    for (size_t i = 0; i < key_count; i++)
        dio_pack_u32(packer, &keys[i]);
}

static void encode_variables(struct dio_packer *packer, struct sketch *sketches, size_t count)
{
    for (size_t i = 0; i < count; i++)
        sketches[i].is_encoded = false;
    for (size_t first = 0; first < count && !packer->failed; first++) {
        if (sketches[first].is_encoded)
            continue;
        uint32_t keys[KEYS_MAX];
        uint16_t key_count = 0;
        for (size_t i = first; i < count; i++) {
            if (is_same_place(&sketches[first].place, &sketches[i].place)) {
                keys[key_count++] = sketches[i].key;
                sketches[i].is_encoded = true;
            }
        }
        encode_place(packer, sketches[first].place, keys, key_count);
    }
}

/* Returns 0 if it does not fit. */
static size_t encode(struct draft *draft, uint8_t outline[DIO_OUTLINE_MAX_BYTES])
{
    struct dio_packer packer = {.output = outline, .size = DIO_OUTLINE_MAX_BYTES};
    dio_pack_u8(&packer, &draft->lists);
    if (draft->lists & LISTS_BOXES)
        encode_variables(&packer, draft->variables, draft->variable_count);
    if ((draft->lists & LISTS_ATTRIBUTES) && draft->attribute_count > 0)
        encode_place(&packer, (struct place){0}, draft->attributes, draft->attribute_count);
    return packer.failed ? 0 : packer.used;
}

static size_t encode_what_fits(struct draft *draft, uint8_t outline[DIO_OUTLINE_MAX_BYTES])
{
    size_t size = encode(draft, outline);
    if (size > 0)
        return size;
    for (size_t i = 0; i < draft->variable_count; i++)
        simplify(&draft->variables[i].place, 1);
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

static bool decode_keys(struct dio_packer *packer, size_t count, uint32_t wanted)
{
    bool found = false;
    for (uint32_t key = 0; count > 0 && !packer->failed; count--) {
        dio_pack_u32(packer, &key);
        found |= key == wanted;
    }
    return found;
}

static void match_boxes(const struct place *place, const struct dio_box *region,
                        struct dio_outline_match *match)
{
    if (match->least_form == 0) {
        match->least_form = place->form;
        match->hull = place->bounds[0];
    }
    match->least_form = (uint32_t)dio_min(match->least_form, place->form);
    match->greatest_form = (uint32_t)dio_max(match->greatest_form, place->form);
    for (size_t i = 0; i < place->bound_count; i++) {
        const struct dio_box *bound = &place->bounds[i];
        match->may_hold |= dio_query_touches(region, bound);
        match->hull = dio_box_hull(&match->hull, bound);
    }
}

struct dio_outline_match dio_outline_match(const uint8_t *outline, size_t size,
                                           const struct dio_query *query)
{
    if (size == 0 || query->kind == DIO_QUERY_ANYTHING)
        return (struct dio_outline_match){.may_hold = size > 0};
    bool of_boxes = query->kind == DIO_QUERY_BOXES;
    struct dio_packer packer = {.input = outline, .size = size};
    uint8_t lists = 0;
    dio_pack_u8(&packer, &lists);
    dio_pack_require(&packer, lists <= (LISTS_BOXES | LISTS_ATTRIBUTES) &&
                                  lists & (of_boxes ? LISTS_BOXES : LISTS_ATTRIBUTES));
    struct dio_outline_match match = {0};
    for (struct place place = {0}; !packer.failed && packer.used < size;) {
        uint16_t key_count = 0;
        pack_place(&packer, &place, &key_count);
        if (!decode_keys(&packer, key_count, query->key) || of_boxes != (place.form != 0))
            continue;
        if (of_boxes)
            match_boxes(&place, &query->region, &match);
        else
            match.may_hold = true;
    }
    return packer.failed ? (struct dio_outline_match){true, .is_vague = true} : match;
}
