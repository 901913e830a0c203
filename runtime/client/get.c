/* The calls of dartio.h that read a step's global arrays, on any decomposition. */
#include "arrays/gather.h"
#include "client/client.h"
#include "client/step.h"

#include <errno.h>
#include <stdlib.h>

struct get {
    const char *name;
    dart_type type;
    struct dio_box box;
    void *data;

    struct dio_variable variable;
    struct dio_tile_part *parts;
    size_t part_count, part_capacity;
};

static int add_boxes(void *context, uint32_t rank, const struct dio_index *index)
{
    struct get *get = context;
    return dio_variable_add(&get->variable, rank, index, &get->box);
}

static int refuse_gap(void *context, const struct dio_tile *tile, const struct dio_box *part)
{
    const struct get *get = context;
    if (tile)
        return 0;
    return dio_fail(-ENODATA, "%s: no rank wrote the box with start %s and count %s", get->name,
                    dio_format_dims(part->ndim, part->start).text,
                    dio_format_dims(part->ndim, part->count).text);
}

static int check_request(const struct get *get)
{
    const dart_info *info = &get->variable.info;
    const struct dio_box *box = &get->box;
    if (info->type != get->type)
        return dio_fail(-EINVAL, "%s has the type %s, not %s", get->name, dio_type_name(info->type),
                        dio_type_name(get->type));
    if (info->ndim != box->ndim)
        return dio_fail(-EINVAL, "%s has the shape %s, so its ndim is %d, not %d", get->name,
                        dio_format_dims(info->ndim, info->shape).text, info->ndim, box->ndim);
    if (dio_box_overhang(box, info->shape) >= 0)
        return dio_fail(-EINVAL, "%s: the box with start %s and count %s is outside the shape %s",
                        get->name, dio_format_dims(box->ndim, box->start).text,
                        dio_format_dims(box->ndim, box->count).text,
                        dio_format_dims(info->ndim, info->shape).text);
    return 0;
}

static bool is_found(void *context)
{
    return ((struct get *)context)->variable.found;
}

static bool is_settled(void *context)
{
    struct get *get = context;
    return is_found(get) &&
           (check_request(get) != 0 ||
            dio_variable_each_part(&get->variable, &get->box, refuse_gap, get) == 0);
}

static int search(struct dio_step_view *step, struct get *get, const struct dio_box *region,
                  bool (*has_enough)(void *context))
{
    free(get->variable.tiles);
    get->variable = (struct dio_variable){get->name};
    return dio_step_search(step, (struct dio_step_search){dio_query_boxes(get->name, region),
                                                          get->name, add_boxes, has_enough, get});
}

static int find_anywhere(struct dio_step_view *step, void *context)
{
    struct get *get = context;
    int error = search(step, get, NULL, is_found);
    return error || is_found(get) ? error : dio_step_lacks(step, get->name);
}

/* If no part has anything of the box, any that has the variable can tell why. */
static int find_box(struct dio_step_view *step, struct get *get)
{
    int error = search(step, get, &get->box, is_settled);
    return error || is_found(get) ? error : find_anywhere(step, get);
}

static int add_part(void *context, const struct dio_tile *tile, const struct dio_box *part)
{
    struct get *get = context;
    if (!tile)
        return refuse_gap(get, tile, part);
    if (get->part_count == get->part_capacity) {
        size_t capacity = 2 * get->part_capacity + 1;
        struct dio_tile_part *grown = reallocarray(get->parts, capacity, sizeof *grown);
        if (!grown)
            return dio_fail(-ENOMEM, "out of memory");
        get->parts = grown;
        get->part_capacity = capacity;
    }
    get->parts[get->part_count++] = (struct dio_tile_part){tile, *part};
    return 0;
}

static int get_box(struct dio_step_view *step, void *context)
{
    struct get *get = context;
    int error = find_box(step, get);
    error = error ? error : check_request(get);
    get->part_count = 0;
    error = error ? error : dio_variable_each_part(&get->variable, &get->box, add_part, get);
    if (error)
        return error;
    return dio_gather_all(dio_step_files(step), get->parts, get->part_count,
                          (struct dio_target){&get->box, dio_type_bytes(get->type), get->data});
}

int dart_get(dart_client *client, const char *series, uint64_t step, const char *variable,
             dart_type type, int ndim, const uint64_t *start, const uint64_t *count, void *data)
{
    int error = dio_check_dims(variable, ndim, count);
    if (error)
        return error;
    struct get get = {variable, type, dio_box_make(ndim, start, count), data};
    if (!data && dio_box_volume(&get.box) > 0)
        return dio_fail(-EINVAL, "there is nowhere to put the data");
    error = dio_with_step(client, series, step, get_box, &get);
    free(get.parts);
    free(get.variable.tiles);
    return error;
}

int dart_inquire(dart_client *client, const char *series, uint64_t step, const char *variable,
                 dart_info *info)
{
    if (!variable || !info)
        return dio_fail(-EINVAL,
                        "the variable's name is NULL, or there is nowhere to put the answer");
    struct get get = {variable};
    int error = dio_with_step(client, series, step, find_anywhere, &get);
    if (!error)
        *info = get.variable.info;
    free(get.variable.tiles);
    return error;
}
