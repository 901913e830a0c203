#include "operate/job.h"

#include "base/error.h"
#include "derive/elements.h"
#include "operate/intermediates.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>

struct job {
    dart_job public;
    struct dio_snapshot *snapshot;
    const struct dio_view *view;
    dart_complaint complaint;

    struct dio_bytes intermediate; /* being saved, or last loaded */
    size_t capacity_bytes;
    const uint64_t *keys; /* of each rank's intermediate result, for combine */

    int fault; /* the storage's first, which no operator may gloss over */
    char fault_text[DIO_ERROR_TEXT_BYTES];
};

static struct job *job_of(dart_job *public)
{
    return DIO_CONTAINER(public, struct job, public);
}

static int complain(struct job *job, int error)
{
    if (error)
        snprintf(job->complaint.text, sizeof job->complaint.text, "%s", dio_error_text());
    return error;
}

static int note_fault(struct job *job, int error)
{
    if (error && !job->fault) {
        job->fault = error;
        snprintf(job->fault_text, sizeof job->fault_text, "%s", dio_error_text());
    }
    return complain(job, error);
}

static int take_box(struct job *job, const dart_variable *variable, const uint64_t *start,
                    const uint64_t *count, struct dio_box *box)
{
    uintptr_t offset = (uintptr_t)variable - (uintptr_t)job->view->variables.items;
    if (offset >= job->view->variables.count * sizeof *variable)
        return complain(job, dio_fail(-EINVAL, "it reads what is not one of its job's variables"));
    *box = dio_box_make(variable->info.ndim, start, count ? count : variable->info.shape);
    return complain(job, dio_elements_check(variable, box));
}

static int read_taken(struct job *job, const dart_variable *variable, const struct dio_box *box,
                      void *elements)
{
    const struct dio_home *homes = job->view->homes.items[variable - job->view->variables.items];
    return note_fault(job, dio_elements_read(variable, homes, box, elements));
}

static int read_box(dart_job *public, const dart_variable *variable, const uint64_t *start,
                    const uint64_t *count, void *elements)
{
    struct dio_box box = {0};
    int error = take_box(job_of(public), variable, start, count, &box);
    return error ? error : read_taken(job_of(public), variable, &box, elements);
}

static int walk_box(dart_job *public, const dart_variable *variable, const uint64_t *start,
                    const uint64_t *count, dart_piece_visitor *visit, void *context)
{
    struct dio_box box = {0};
    int result = take_box(job_of(public), variable, start, count, &box);
    if (result)
        return result;
    struct dio_pieces pieces = dio_first_piece(&box, variable->element_bytes, NULL);
    void *elements = dio_must_allocate(dio_box_volume(&pieces.piece) * variable->element_bytes + 1);
    for (; !pieces.over && !result; dio_next_piece(&pieces)) {
        dart_piece piece = {.elements = elements, .element_count = dio_box_volume(&pieces.piece)};
        memcpy(piece.start, pieces.piece.start, sizeof piece.start);
        memcpy(piece.count, pieces.piece.count, sizeof piece.count);
        result = read_taken(job_of(public), variable, &pieces.piece, elements);
        result = result ? result : visit(context, variable, &piece);
    }
    free(elements);
    return result;
}

static int save(dart_job *public, const void *data, size_t size)
{
    struct job *job = job_of(public);
    struct dio_bytes *intermediate = &job->intermediate;
    if (job->keys)
        return complain(job, dio_fail(-EINVAL, "only derive can save a partial"));
    if (size > job->capacity_bytes - intermediate->size) {
        uint8_t *grown = reallocarray(intermediate->data, 2, dio_max(size, job->capacity_bytes));
        if (!grown)
            return note_fault(job, dio_fail(-ENOMEM, "a partial does not fit in memory"));
        intermediate->data = grown;
        job->capacity_bytes = 2 * dio_max(size, job->capacity_bytes);
    }
    if (size > 0)
        memcpy(intermediate->data + intermediate->size, data, size);
    intermediate->size += size;
    return 0;
}

static int load(dart_job *public, uint32_t rank, const void **data, size_t *size)
{
    struct job *job = job_of(public);
    if (!job->keys || rank >= job->snapshot->rank_parts.count)
        return complain(job, dio_fail(-EINVAL, "only combine can load a writer's partial"));
    free(job->intermediate.data);
    job->intermediate = (struct dio_bytes){0};
    int error = job->keys[rank]
                    ? dio_intermediates_load(job->snapshot->catalog->root, job->snapshot->step,
                                             job->keys[rank], &job->intermediate)
                    : 0;
    *data = job->intermediate.data;
    *size = job->intermediate.size;
    return note_fault(job, error);
}

static struct job new_job(const struct dio_rank_part *rank_part, const struct dio_view *view)
{
    struct dio_snapshot *snapshot = rank_part->snapshot;
    dart_job public = {
        .series = snapshot->step.series,
        .step = snapshot->step.number,
        .writers = rank_part->writer.writers,
        .rank = rank_part->writer.rank,
        .variables = view->variables.items,
        .variable_count = view->variables.count,
        .attributes = view->attributes,
        .attribute_count = view->attribute_count,
        .read = read_box,
        .walk = walk_box,
        .save = save,
        .load = load,
    };
    return (struct job){public, snapshot, view};
}

static int call(struct job *job, const struct dio_operator *which,
                int (*hook)(void *state, dart_job *job, dart_complaint *complaint))
{
    int result = hook(which->state, &job->public, &job->complaint);
    if (job->fault)
        return dio_fail(job->fault, "%s", job->fault_text);
    return dio_operator_result(which, result, &job->complaint);
}

uint64_t dio_stage_recipe(struct dio_stage stage)
{
    uint64_t hash = 0;
    for (const struct dio_operator *each = stage.chain->operators; each <= stage.which; each++) {
        if (each != stage.which && !each->hooks->select)
            continue;
        hash = dio_hash_text(hash, each->name);
        for (size_t i = 0; i < each->own_parameter_count; i++)
            hash = dio_hash_text(dio_hash_text(hash, each->parameters[i].key),
                                 each->parameters[i].value);
    }
    return hash;
}

static int derive_if_lacking(struct dio_stage stage, const struct dio_rank_part *rank_part,
                             const struct dio_view *view, uint64_t key)
{
    int root = rank_part->snapshot->catalog->root;
    struct dio_bytes earlier;
    bool lacking = dio_intermediates_load(root, rank_part->snapshot->step, key, &earlier) != 0;
    free(earlier.data);
    if (!lacking)
        return 0;
    struct job job = new_job(rank_part, view);
    int error = call(&job, stage.which, stage.which->hooks->derive);
    error = error ? error
                  : dio_intermediates_save(root, rank_part->snapshot->step, key, job.intermediate);
    free(job.intermediate.data);
    return error ? dio_fail(error, "%s (at rank %" PRIu32 ")", dio_error_text(),
                            rank_part->writer.rank)
                 : 0;
}

/* The key covers the commit, the recipe and the parts. So an intermediate result is found again
 * only if it would come out the same, whoever made it and however often. */
static int derive(struct dio_stage stage, struct dio_rank_part *rank_part,
                  const struct dio_view *whole, uint64_t *key)
{
    struct dio_view view;
    int error = dio_view_build(&view, rank_part, 1, stage);
    if (!error) {
        dio_view_confine(&view, rank_part->writer.rank, whole);
        *key = dio_view_hash(&view, dio_hash_more(dio_stage_recipe(stage), &rank_part->version,
                                                  sizeof rank_part->version));
        error = derive_if_lacking(stage, rank_part, &view, *key);
    }
    dio_view_free(&view);
    return error;
}

int dio_job_derive(struct dio_stage stage, struct dio_rank_part *rank_part)
{
    return derive(stage, rank_part, NULL, &(uint64_t){0});
}

int dio_job_combine(struct dio_stage stage, struct dio_snapshot *snapshot, const char *output)
{
    const dart_operator *hooks = stage.which->hooks;
    struct dio_rank_part *rank_parts = snapshot->rank_parts.items;
    size_t writers = snapshot->rank_parts.count;
    uint64_t *keys = dio_must_allocate(writers * sizeof *keys);
    struct dio_view whole;
    int error = dio_view_build(&whole, rank_parts, writers, stage);
    for (size_t rank = 0; rank < writers && hooks->derive && !error; rank++)
        error = derive(stage, &rank_parts[rank], &whole, &keys[rank]);
    if (!error && hooks->combine) {
        struct job job = new_job(rank_parts, &whole);
        job.public.output = output;
        job.public.version = snapshot->version;
        job.keys = keys;
        error = call(&job, stage.which, hooks->combine);
        free(job.intermediate.data);
    }
    dio_view_free(&whole);
    free(keys);
    return error;
}
