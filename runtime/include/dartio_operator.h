/*
 * An operator is a shared library that works on data in transit, with no change to the application.
 * It defines `dartio_operator`, and its hooks say where it runs. See docs/reference/operators.md.
 *
 * It needs this header and dartio.h to build, and links to nothing of dartio's.
 */
#ifndef DARTIO_OPERATOR_H
#define DARTIO_OPERATOR_H

#include <dartio.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Later versions only append fields and hooks, and keep loading operators built for this one. */
#define DART_OPERATOR_VERSION 1

/* A hook returns 0, or a negative errno and the reason in words here. */
typedef struct dart_complaint {
    char text[512];
} dart_complaint;

/* One KEY=VALUE of the configuration. */
typedef struct dart_parameter {
    const char *key, *value;
} dart_parameter;

/* A box of a global array, in C order. */
typedef struct dart_box {
    const char *variable;
    dart_info info;
    uint64_t start[DART_MAX_DIMS], count[DART_MAX_DIMS];
} dart_box;

/* Takes what an operator on the client has to say of a box. The notes travel with it. */
typedef struct dart_notebook {
    int (*note)(struct dart_notebook *notebook, const char *name, dart_type type, size_t count,
                const void *values);
} dart_notebook;

/* An attribute, or a note on a box. `values` is aligned, and a NUL follows it. */
typedef struct dart_attribute {
    const char *name;
    dart_type type;
    size_t count;
    const void *values;
} dart_attribute;

/* What counts of a box that a rank put. Parts are never empty and never overlap, even where the
 * boxes did. A part that is less than its box has the box's notes all the same: their min and max
 * still bound it, but their sum is not its sum. */
typedef struct dart_part {
    uint64_t start[DART_MAX_DIMS], count[DART_MAX_DIMS];
    uint32_t rank;
    int is_whole_box;
    const dart_attribute *notes;
    size_t note_count;
} dart_part;

/* A global array, as the selections so far have left it. Its element i, along dimension d, is
 * element origin[d] + i * stride[d] of the array that was put. */
typedef struct dart_variable {
    const char *name;
    dart_info info;
    size_t element_bytes;
    uint64_t origin[DART_MAX_DIMS], stride[DART_MAX_DIMS];
    const dart_attribute *attributes; /* by name */
    size_t attribute_count;
    const dart_part *parts; /* by rank. What lies in none was never written. */
    size_t part_count;
} dart_variable;

/* `count` elements along each dimension, `stride` apart, from `start` on. */
typedef struct dart_selection {
    int drop; /* the whole variable */
    uint64_t start[DART_MAX_DIMS], count[DART_MAX_DIMS], stride[DART_MAX_DIMS];
} dart_selection;

/* A box in memory, aligned and in C order. It lasts for the visit. */
typedef struct dart_piece {
    uint64_t start[DART_MAX_DIMS], count[DART_MAX_DIMS];
    const void *elements;
    size_t element_count;
} dart_piece;

typedef int dart_piece_visitor(void *context, const dart_variable *variable,
                               const dart_piece *piece);

/*
 * A complete step, for `combine`; or one rank's share of a step, for `derive`. The parts that a
 * rank's partial was derived from are exactly that rank's parts in `combine`, so the partials count
 * each element once. All of it lasts until the hook returns, and is for one thread at a time.
 *
 * The calls return 0 or a negative errno, and then they have filled in the hook's complaint. A
 * fault of the storage fails the output, whatever the hook returns.
 */
typedef struct dart_job dart_job;
struct dart_job {
    const char *series;
    uint64_t step;
    uint32_t writers;
    uint32_t rank; /* for derive */

    const dart_variable *variables; /* by name */
    size_t variable_count;
    const dart_attribute *attributes; /* the step's, by name */
    size_t attribute_count;

    /* Reads a box of one of `variables`, checked against the stored checksums. A NULL `start` is
     * the origin, and a NULL `count` the whole shape. Gives -ENODATA unless the parts cover it. */
    int (*read)(dart_job *job, const dart_variable *variable, const uint64_t *start,
                const uint64_t *count, void *elements);

    /* Reads such a box in pieces of a few MiB, which follow one another in its C order. Stops at
     * the first visit that does not return 0, and returns that. */
    int (*walk)(dart_job *job, const dart_variable *variable, const uint64_t *start,
                const uint64_t *count, dart_piece_visitor *visit, void *context);

    /* For derive: appends to this rank's partial, which is a summary and is held in memory. */
    int (*save)(dart_job *job, const void *data, size_t size);

    /* For combine: a rank's partial, aligned, until the next load. It may be empty. */
    int (*load)(dart_job *job, uint32_t rank, const void **data, size_t *size);

    /* For combine: a file to create. If the hook returns 0, it is synced and renamed into place. */
    const char *output;

    /* For combine: names the commits that the step is made of. It changes when the step is written
     * anew, and not when the destination is copied. */
    uint64_t version;
};

/* Any hook may be NULL. Several threads may call them at once on one `state`. */
typedef struct dart_operator {
    uint32_t version; /* DART_OPERATOR_VERSION */
    const char *name; /* NAME, if the library is libdartio-NAME.so */

    /* Checks the parameters, which outlive the state. It must have no other effect, for it runs in
     * each process on the data's way. Without it, the operator takes no parameters. */
    int (*create)(const dart_parameter *parameters, size_t count, void **state,
                  dart_complaint *complaint);
    void (*destroy)(void *state);

    /* On the client, within dart_put. */
    int (*annotate)(void *state, const dart_box *box, const void *elements, dart_notebook *notebook,
                    dart_complaint *complaint);

    /* On the server, for each block that is about to cross the uplink. `*output_size` is the room,
     * which is `input_size`, and then what was used. -ENOSPC is no failure: the block does not
     * shrink, and goes on as it is. */
    int (*encode)(void *state, const void *input, size_t input_size, void *output,
                  size_t *output_size, dart_complaint *complaint);

    /* At the destination, to undo that. `*output_size` is the room, and then what was used. */
    int (*decode)(void *state, const void *input, size_t input_size, void *output,
                  size_t *output_size, dart_complaint *complaint);

    /* Where the files land, in a process of their own: for each rank's committed part of a step,
     * and for each complete step. Either may be run again. */
    int (*derive)(void *state, dart_job *job, dart_complaint *complaint);
    int (*combine)(void *state, dart_job *job, dart_complaint *complaint);

    /* What combine creates becomes SERIES/STEP.SUFFIX, as with "h5" or "stats.json"; NULL stands
     * for `name`. With the parameter as=LABEL, which `create` never sees, it becomes
     * SERIES/STEP.LABEL.SUFFIX. */
    const char *suffix;

    /* Narrows what this operator's derive and combine see, and every later operator's. `selection`
     * starts as all of the variable, and must stay within it. It goes with a derive or a combine,
     * which may do nothing. */
    int (*select)(void *state, const char *variable, const dart_info *info,
                  dart_selection *selection, dart_complaint *complaint);
} dart_operator;

extern const dart_operator dartio_operator;

#ifdef __cplusplus
}
#endif

#endif
