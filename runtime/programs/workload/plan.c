#include "workload/plan.h"

#include "base/error.h"
#include "base/options.h"
#include "core/jitter.h"
#include "core/limits.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Fields are cut from the right, so that a name may hold colons. */
static const char *cut_last_field(char *text)
{
    char *colon = strrchr(text, ':');
    if (!colon)
        return NULL;
    *colon = '\0';
    return colon + 1;
}

static int parse_output(const char *text, struct output *output)
{
    if (strlen(text) >= sizeof output->name)
        return dio_fail(-EINVAL, "--output: at most %zu bytes", sizeof output->name - 1);
    snprintf(output->name, sizeof output->name, "%s", text);
    const char *every_text = cut_last_field(output->name);
    const char *size_text = cut_last_field(output->name);
    if (!size_text || output->name[0] == '\0')
        return dio_fail(-EINVAL, "--output: '%s' is not NAME:SIZE:EVERY, like restart:40MB:13",
                        text);
    const struct dio_option size = {
        .number = &output->size_bytes, .quantity = DIO_QUANTITY_BYTES, .most = DIO_FILE_MAX_BYTES};
    const struct dio_option every = {.number = &output->every, .least = 1, .most = UINT32_MAX};
    int error = dio_option_set(&size, "the SIZE of --output", size_text);
    return error ? error : dio_option_set(&every, "the EVERY of --output", every_text);
}

int plan_add_output(void *context, const char *text)
{
    struct plan *plan = context;
    if (plan->output_count == PLAN_OUTPUTS_MAX)
        return dio_fail(-EINVAL, "--output: at most %d outputs", PLAN_OUTPUTS_MAX);
    struct output *added = &plan->outputs[plan->output_count];
    int error = parse_output(text, added);
    if (error)
        return error;
    for (const struct output *earlier = plan->outputs; earlier < added; earlier++) {
        if (strcmp(earlier->name, added->name) == 0)
            return dio_fail(-EINVAL, "--output: '%s' names two outputs", added->name);
    }
    plan->output_count++;
    return 0;
}

bool plan_file(const struct plan *plan, size_t output, uint64_t step, uint64_t rank,
               struct file *file)
{
    const struct output *due = &plan->outputs[output];
    if (step % due->every != 0)
        return false;
    snprintf(file->name, sizeof file->name, "%s/%" PRIu64 "/%" PRIu64, due->name, step, rank);
    file->series = due->name;
    file->step = step;
    file->size_bytes = due->size_bytes;
    file->identity = dio_hash_step(plan->seed, rank, step);
    for (const char *letter = due->name; *letter; letter++)
        file->identity = dio_mix(file->identity, (uint8_t)*letter);
    return true;
}

bool plan_restart_file(const struct plan *plan, uint64_t rank, struct file *file)
{
    for (size_t output = 0; plan->restart && output < plan->output_count; output++) {
        if (strcmp(plan->outputs[output].name, plan->restart) == 0)
            return plan_file(plan, output, 0, rank, file);
    }
    return false;
}

uint64_t plan_files_per_client(const struct plan *plan)
{
    uint64_t files = 0;
    for (size_t i = 0; i < plan->output_count; i++)
        files += plan->steps / plan->outputs[i].every;
    return files;
}

uint64_t plan_largest_file_bytes(const struct plan *plan)
{
    uint64_t largest_bytes = 0;
    for (size_t i = 0; i < plan->output_count; i++)
        largest_bytes = dio_max(largest_bytes, plan->outputs[i].size_bytes);
    return largest_bytes;
}
