/*
 * An HDF5 file that is being written. The library reports each failure to it, and it keeps the
 * first. A call that is given the result of a failed one fails too, so code need look at `error`
 * only before it does more real work.
 */
#pragma once

#include <dartio_operator.h>
#include <hdf5.h>
#include <stdbool.h>

#pragma GCC visibility push(hidden)

struct file {
    hid_t id;
    const char *subject; /* what is being written, for a complaint */
    int error;
    dart_complaint *complaint;
};

/* file.c. One at a time, and the struct stays where it is until it is closed. */
void file_create(struct file *file, const char *path, dart_complaint *complaint);
int file_close(struct file *file);

/* types.c. The caller closes the result. */
hid_t type_create(dart_type type);

/* One element that stands for those that nobody wrote. */
const void *type_filler(dart_type type);

/* attributes.c */
void attributes_write(struct file *file, hid_t object, const dart_attribute *attributes,
                      size_t count);

/* dataset.c */
void dataset_write(struct file *file, dart_job *job, const dart_variable *variable);

#pragma GCC visibility pop
