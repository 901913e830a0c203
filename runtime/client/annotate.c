#include "client/annotate.h"

#include "arrays/totals.h"
#include "base/error.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

/* The rest of the index is kept for boxes and attributes, without which the stream would fail. */
#define NOTES_END_BYTES (DIO_INDEX_MAX_BYTES / 2)

int dio_annotators_load(struct dio_annotators *annotators, const char *text)
{
    struct dio_chain_rules rules = {.built_in = &dio_summary_operator};
    int error = dio_chain_load(text, rules, &annotators->chain);
    if (error)
        return dio_fail(error,
                        "operators: %s. A client takes summary, and libraries with an annotate "
                        "hook; other operators belong in a daemon's --operator",
                        dio_error_text());
    for (size_t i = 0; i < annotators->chain->count; i++) {
        const struct dio_operator *loaded = &annotators->chain->operators[i];
        if (!loaded->hooks->annotate)
            return dio_fail(-EINVAL,
                            "operators: %s has no annotate hook, so it does not run on a client; "
                            "it belongs in dartio-server's --operator",
                            loaded->name);
    }
    return 0;
}

struct notebook {
    dart_notebook public; /* first, so that the hook's pointer is one to this */
    const char *variable;
    struct dio_index *index;
    int error; /* kept, for a hook may overlook it */
    dart_complaint reason;
};

static int add_note(struct dio_index *index, const struct dio_entry *note)
{
    if (index->size > NOTES_END_BYTES)
        return dio_fail(-E2BIG, "the stream has no room for more notes");
    int error = dio_entry_check(note);
    return error ? error : dio_index_add(index, note);
}

static int take_note(dart_notebook *public, const char *name, dart_type type, size_t count,
                     const void *values)
{
    struct notebook *notebook = (struct notebook *)public;
    struct dio_entry note = {DIO_ENTRY_NOTE, notebook->variable, type, .name = name, values, count};
    int error = add_note(notebook->index, &note);
    if (error) {
        notebook->error = error;
        snprintf(notebook->reason.text, sizeof notebook->reason.text, "%s", dio_error_text());
    }
    return error;
}

static int run(const struct dio_operator *which, const dart_box *box, const void *elements,
               struct dio_index *index)
{
    struct notebook notebook = {{take_note}, box->variable, index};
    dart_complaint complaint = {""};
    int result = which->hooks->annotate(which->state, box, elements, &notebook.public, &complaint);
    return notebook.error ? dio_operator_result(which, notebook.error, &notebook.reason)
                          : dio_operator_result(which, result, &complaint);
}

void dio_annotate(struct dio_annotators *annotators, const struct dio_entry *box,
                  const void *elements, struct dio_index *index)
{
    if (annotators->chain->count == 0 || dio_box_volume(&box->box) == 0)
        return;
    dart_box shown = {box->variable, {box->type, box->box.ndim}};
    memcpy(shown.info.shape, box->shape, sizeof box->shape);
    memcpy(shown.start, box->box.start, sizeof shown.start);
    memcpy(shown.count, box->box.count, sizeof shown.count);
    for (size_t i = 0; i < annotators->chain->count; i++) {
        size_t size_before = index->size;
        if (run(&annotators->chain->operators[i], &shown, elements, index) == 0)
            continue;
        index->size = size_before;
        if (!atomic_exchange(&annotators->warned[i], true))
            fprintf(stderr,
                    "dartio: %s; %s is stored without its notes, as is any later box that it "
                    "fails on\n",
                    dio_error_text(), box->variable);
    }
}
