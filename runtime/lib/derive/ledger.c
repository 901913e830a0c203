#include "derive/ledger.h"

#include "base/checksum.h"
#include "core/series.h"
#include "store/path.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

/* A record is its numbers in decimal and then its texts, each with a NUL after it. */
struct fields {
    uint64_t *numbers[7];
    const char **texts[4];
};

static struct fields fields_of(struct dio_output *output)
{
    return (struct fields){
        {&output->step.number, &output->rank, &output->state, &output->version, &output->recipe,
         &output->inode, &output->size_bytes},
        {&output->step.series, &output->suffix, &output->chain, &output->reason}};
}

void dio_outputs_free(struct dio_outputs *outputs)
{
    for (size_t i = 0; i < outputs->texts.count; i++)
        free(outputs->texts.items[i]);
    free(outputs->texts.items);
    free(outputs->list.items);
    *outputs = (struct dio_outputs){0};
}

int dio_step_id_compare(struct dio_step_id a, struct dio_step_id b)
{
    int order = strcmp(a.series, b.series);
    return order ? order : dio_compare(a.number, b.number);
}

struct dio_ledger_path dio_output_name(struct dio_step_id step, const char *suffix)
{
    struct dio_ledger_path path;
    snprintf(path.text, sizeof path.text, "%s/%" PRIu64 ".%s", step.series, step.number, suffix);
    return path;
}

struct dio_ledger_path dio_ledger_path(const char *area, struct dio_step_id step, const char *entry)
{
    struct dio_ledger_path path;
    snprintf(path.text, sizeof path.text, "%s%016" PRIx64 "/%" PRIu64 "/%s", area,
             dio_checksum(step.series, strlen(step.series)), step.number, entry);
    return path;
}

static int explain(int error, const char *verb, const char *path)
{
    return error ? dio_fail(error, "cannot %s %s: %s", verb, path, dio_strerror(error)) : 0;
}

int dio_ledger_open(int root, const char *path, int flags)
{
    int parent = dio_path_open_parent(root, path, flags & O_CREAT);
    int fd = parent < 0 ? parent
                        : dio_fs_open(parent, dio_path_last_part(path), flags | O_NOFOLLOW, 0644);
    dio_fs_close(&parent);
    return fd < 0 ? explain(fd, "open", path) : fd;
}

int dio_ledger_sync_entry(int root, const char *path)
{
    return explain(dio_path_sync_ancestors(root, path), "sync", path);
}

size_t dio_output_encode(const struct dio_output *output, char record[DIO_OUTPUT_RECORD_MAX_BYTES])
{
    struct dio_output copy = *output;
    struct fields fields = fields_of(&copy);
    char *end = record;
    for (size_t i = 0; i < DIO_COUNT(fields.numbers); i++)
        end += sprintf(end, "%" PRIu64, *fields.numbers[i]) + 1;
    for (size_t i = 0; i < DIO_COUNT(fields.texts); i++)
        end += sprintf(end, "%.*s", DIO_ERROR_TEXT_BYTES, *fields.texts[i]) + 1;
    return (size_t)(end - record);
}

static const char *take_field(const char **next, const char *end)
{
    const char *field = *next, *nul = memchr(field, '\0', (size_t)(end - field));
    *next = nul ? nul + 1 : end;
    return nul ? field : NULL;
}

/* A write that never landed leaves zeros between records. */
static bool take_record(const char **next, const char *end, struct dio_output *output)
{
    while (*next < end && **next == '\0')
        ++*next;
    struct fields fields = fields_of(output);
    for (size_t i = 0; i < DIO_COUNT(fields.numbers); i++) {
        const char *field = take_field(next, end);
        if (!field || !dio_parse_step_number(field, strlen(field), fields.numbers[i]))
            return false;
    }
    for (size_t i = 0; i < DIO_COUNT(fields.texts); i++) {
        *fields.texts[i] = take_field(next, end);
        if (!*fields.texts[i])
            return false;
    }
    return output->state <= DIO_OUTPUT_FAILED && dio_name_is_normal(output->step.series) &&
           !strchr(output->suffix, '/');
}

static bool is_own(const struct dio_file_status *status)
{
    return status->owner == geteuid() && !(status->mode & 022);
}

bool dio_is_own_file(int fd)
{
    struct dio_file_status status;
    return dio_fs_status(fd, "", 0, &status) == 0 && is_own(&status);
}

int dio_outputs_read(int fd, struct dio_outputs *outputs)
{
    struct dio_loaded contents;
    int error = dio_load_from(fd, 0, UINT64_MAX, &contents);
    char *text = (char *)contents.bytes;
    dio_array_add(&outputs->texts, text);
    if (error || !text)
        return explain(error, "read in", DIO_LEDGER);
    struct dio_output output = {.is_trusted = is_own(&contents.status)};
    for (const char *next = text; take_record(&next, text + contents.size, &output);)
        dio_array_add(&outputs->list, output);
    return 0;
}

struct reading {
    int directory;
    struct dio_outputs *outputs;
};

static int read_entry(void *context, const char *entry)
{
    const struct reading *reading = context;
    int fd = dio_ledger_open(reading->directory, entry, O_RDONLY);
    int error = fd < 0 ? fd : dio_outputs_read(fd, reading->outputs);
    dio_fs_close(&fd);
    return dio_fs_is_gone(error) ? 0 : error;
}

int dio_outputs_read_all(int root, const char *directory, const char *ending,
                         struct dio_outputs *outputs)
{
    struct reading reading = {dio_path_open_parent(root, directory, false), outputs};
    int error = reading.directory < 0
                    ? reading.directory
                    : dio_path_each_entry(reading.directory, ending, read_entry, &reading);
    dio_fs_close(&reading.directory);
    return dio_fs_is_gone(error) ? 0 : explain(error, "read", directory);
}

int dio_statuses_read(int root, struct dio_step_id step, struct dio_outputs *outputs)
{
    return dio_outputs_read_all(root, dio_ledger_path(DIO_LEDGER_STEPS, step, "").text,
                                DIO_STATUS_ENDING, outputs);
}

static struct dio_ledger_path status_path(const struct dio_output *output, const char *ending)
{
    char entry[DIO_NAME_PART_MAX_BYTES + 1];
    snprintf(entry, sizeof entry, "%s%s", output->suffix, ending);
    return dio_ledger_path(DIO_LEDGER_STEPS, output->step, entry);
}

int dio_status_write(int root, const struct dio_output *output)
{
    struct dio_ledger_path draft = status_path(output, ".new");
    struct dio_ledger_path path = status_path(output, DIO_STATUS_ENDING);
    char record[DIO_OUTPUT_RECORD_MAX_BYTES];
    int fd = dio_ledger_open(root, draft.text, O_WRONLY | O_CREAT | O_TRUNC);
    if (fd < 0)
        return fd;
    int error = dio_fs_write(fd, record, dio_output_encode(output, record), 0);
    error = error ? error : dio_fs_sync_data(fd);
    dio_fs_close(&fd);
    error = error ? error : dio_fs_rename(root, draft.text, root, path.text);
    return error ? explain(error, "write", path.text) : dio_ledger_sync_entry(root, path.text);
}

void dio_output_retire(int root, const struct dio_output *output)
{
    struct dio_ledger_path name = dio_output_name(output->step, output->suffix);
    struct dio_file_status file;
    if (output->inode && dio_path_status(root, name.text, &file) == 0 &&
        file.inode == output->inode && file.size_bytes == output->size_bytes) {
        dio_fs_unlink(root, name.text);
        dio_ledger_sync_entry(root, name.text);
    }
    dio_fs_unlink(root, status_path(output, DIO_STATUS_ENDING).text);
}

bool dio_output_is_in_place(int root, const struct dio_output *output)
{
    struct dio_file_status file;
    return !output->inode ||
           (dio_path_status(root, dio_output_name(output->step, output->suffix).text, &file) == 0 &&
            file.size_bytes == output->size_bytes);
}
