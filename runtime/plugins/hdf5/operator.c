/* Each complete step as one HDF5 file. The manual is docs/reference/hdf5.md. */
#include "hdf5/file.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

static pthread_mutex_t library = PTHREAD_MUTEX_INITIALIZER; /* few builds of it are thread-safe */

/* Names are in order, so those that begin with a variable's own follow it at once. */
static int check_names(const dart_job *job, dart_complaint *complaint)
{
    const dart_variable *end = job->variables + job->variable_count;
    for (const dart_variable *outer = job->variables; outer < end; outer++) {
        size_t length = strlen(outer->name);
        for (const dart_variable *inner = outer + 1;
             inner < end && strncmp(inner->name, outer->name, length) == 0; inner++) {
            if (inner->name[length] != '/')
                continue;
            snprintf(complaint->text, sizeof complaint->text,
                     "in HDF5, %s cannot be both a dataset and the group of %s: rename one",
                     outer->name, inner->name);
            return -EINVAL;
        }
    }
    return 0;
}

static int write_step(dart_job *job, dart_complaint *complaint)
{
    struct file file;
    file_create(&file, job->output, complaint);
    attributes_write(&file, file.id, job->attributes, job->attribute_count);
    for (size_t i = 0; i < job->variable_count && !file.error; i++)
        dataset_write(&file, job, &job->variables[i]);
    return file_close(&file);
}

static int combine(void *state, dart_job *job, dart_complaint *complaint)
{
    (void)state;
    int error = check_names(job, complaint);
    if (error)
        return error;
    pthread_mutex_lock(&library);
    error = write_step(job, complaint);
    pthread_mutex_unlock(&library);
    return error;
}

const dart_operator dartio_operator = {
    DART_OPERATOR_VERSION,
    "hdf5",
    .combine = combine,
    .suffix = "h5",
};
