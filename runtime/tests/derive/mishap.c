/* An operator that begins its output, and then does as its parameter `how` says. */
#include <dartio_operator.h>

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static int create(const dart_parameter *parameters, size_t count, void **how,
                  dart_complaint *complaint)
{
    (void)complaint;
    *how = count == 1 ? (void *)parameters[0].value : "";
    return 0;
}

static int narrow(void *how, const char *variable, const dart_info *info, dart_selection *selection,
                  dart_complaint *complaint)
{
    (void)variable;
    (void)complaint;
    for (int d = 0; d < info->ndim && strcmp(how, "thin") == 0; d++) {
        selection->start[d] = 1;
        selection->stride[d] = 2;
        selection->count[d] = info->shape[d] / 2;
    }
    return 0;
}

static int combine(void *how, dart_job *job, dart_complaint *complaint)
{
    FILE *file = fopen(job->output, "w");
    if (!file || fclose(file) != 0)
        return -errno;
    if (strcmp(how, "crash") == 0)
        raise(SIGKILL);
    if (strcmp(how, "exit") == 0)
        _exit(0);
    while (strcmp(how, "wait") == 0 && access("gate", F_OK) != 0)
        usleep(10000);
    snprintf(complaint->text, sizeof complaint->text, "as it was told");
    return strcmp(how, "fail") == 0 ? -EDOM : 0;
}

const dart_operator dartio_operator = {.version = DART_OPERATOR_VERSION,
                                       .name = "mishap",
                                       .create = create,
                                       .select = narrow,
                                       .combine = combine};
