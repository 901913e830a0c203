/*
 * dartio-blocks reads a destination for `dartio query`: an index, and boxes of the very version of
 * the step that the index was made of, checked against the stored checksums. Numbers on the pipes
 * are the machine's uint64, and a list of dimensions is always DART_MAX_DIMS long.
 *
 *   out: the step's version, the index's size, and its bytes
 *   in:  the selection that it covers: origin, shape, stride
 *   in:  a box of that selection: start, count      } any number
 *   out: its elements                               } of times
 */
#include "base/error.h"
#include "base/options.h"
#include "derive/elements.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#define INDEX_SUFFIX "index.json"

struct request {
    const char *directory, *series, *variable, *suffix;
    uint64_t step;
    dart_selection selection;
};

static bool receive(uint64_t *dimensions)
{
    return fread(dimensions, sizeof *dimensions, DART_MAX_DIMS, stdin) == DART_MAX_DIMS;
}

static int send_bytes(const void *bytes, size_t size)
{
    bool is_sent = fwrite(bytes, 1, size, stdout) == size && fflush(stdout) == 0;
    return is_sent ? 0 : dio_fail_errno("cannot answer");
}

static int load_step(struct dio_snapshot *snapshot, struct dio_catalog *catalog,
                     const struct request *request)
{
    int error =
        dio_snapshot_take(snapshot, catalog, (struct dio_step_id){request->series, request->step});
    if (!error && !snapshot->version)
        dio_exit_usage("%s has no complete step %" PRIu64 " of %s; `dartio ls` lists what it has",
                       request->directory, request->step, request->series);
    for (size_t i = 0; i < snapshot->rank_parts.count && !error; i++)
        error = dio_rank_part_load_index(&snapshot->rank_parts.items[i]);
    return error;
}

static int send_file(int fd, uint64_t size_bytes, const char *name)
{
    int error = send_bytes(&size_bytes, sizeof size_bytes);
    char bytes[64 << 10];
    for (ssize_t size; !error && (size = read(fd, bytes, sizeof bytes)) != 0;)
        error = size < 0 ? dio_fail_errno("cannot read %s", name) : send_bytes(bytes, (size_t)size);
    return error;
}

static int send_if_current(const struct dio_snapshot *snapshot, const struct dio_output *status,
                           const char *name)
{
    if (status->version && status->version != snapshot->version)
        return dio_fail(-ESTALE, "%s is out of date: the step has been written anew", name);
    if (status->state == DIO_OUTPUT_PENDING)
        return dio_fail(-EAGAIN, "%s is not ready yet", name);
    if (status->state == DIO_OUTPUT_FAILED)
        return dio_fail(-EIO, "%s could not be made: %s", name, status->reason);
    int fd = openat(snapshot->catalog->root, name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return dio_fail_errno("cannot open %s", name);
    struct stat file;
    int error = fstat(fd, &file) == 0 && (uint64_t)file.st_size == status->size_bytes
                    ? send_file(fd, status->size_bytes, name)
                    : dio_fail(-ESTALE, "%s is not the file that the operator made", name);
    close(fd);
    return error;
}

static _Noreturn void exit_without_index(const char *name, const char *suffix)
{
    const char *after_label = strstr(suffix, "." INDEX_SUFFIX);
    dio_exit_usage(
        "no %s has been made; `dartio-operate --dir DIR --operator index%s%.*s` makes one", name,
        after_label ? ":as=" : "", after_label ? (int)(after_label - suffix) : 0, suffix);
}

static int send_index(const struct dio_snapshot *snapshot, const char *suffix)
{
    struct dio_ledger_path name = dio_output_name(snapshot->step, suffix);
    struct dio_outputs statuses = {0};
    int error = dio_statuses_read(snapshot->catalog->root, snapshot->step, &statuses);
    const struct dio_output *status = NULL;
    for (size_t i = 0; i < statuses.list.count; i++) {
        if (strcmp(statuses.list.items[i].suffix, suffix) == 0)
            status = &statuses.list.items[i];
    }
    if (!error && !status)
        exit_without_index(name.text, suffix);
    error = error ? error : send_if_current(snapshot, status, name.text);
    dio_outputs_free(&statuses);
    return error;
}

static int select_as_indexed(void *state, const char *variable, const dart_info *info,
                             dart_selection *selection, dart_complaint *complaint)
{
    (void)info;
    (void)complaint;
    const struct request *request = state;
    *selection = request->selection;
    selection->drop = strcmp(variable, request->variable) != 0;
    return 0;
}

static int send_box(const struct dio_view *view, const struct dio_box *box)
{
    const dart_variable *variable = view->variables.items;
    int error = dio_elements_check(variable, box);
    if (error)
        return error;
    size_t size = dio_box_volume(box) * variable->element_bytes;
    void *elements = dio_must_allocate(size + 1);
    error = dio_elements_read(variable, view->homes.items[0], box, elements);
    error = error ? error : send_bytes(elements, size);
    free(elements);
    return error;
}

static int send_boxes(struct dio_snapshot *snapshot, struct request *request)
{
    dart_selection *selection = &request->selection;
    if (!receive(selection->start) || !receive(selection->count) || !receive(selection->stride))
        return 0;
    static const dart_operator selector = {.select = select_as_indexed};
    const struct dio_chain chain = {{{&selector, request, "index"}}, 1};
    struct dio_view view;
    int error = dio_view_build(&view, snapshot->rank_parts.items, snapshot->rank_parts.count,
                               (struct dio_stage){&chain, chain.operators});
    if (!error && view.variables.count == 0)
        error = dio_fail(-ENOENT, "the step has no variable '%s'", request->variable);
    for (struct dio_box box; !error && receive(box.start) && receive(box.count);) {
        box.ndim = view.variables.items->info.ndim;
        error = send_box(&view, &box);
    }
    dio_view_free(&view);
    return error;
}

int main(int argc, char **argv)
{
    struct request request = {.suffix = INDEX_SUFFIX};
    const struct dio_option options[] = {
        {"dir", "DIR", "the destination, which is only read", .text = &request.directory},
        {"series", "NAME", "the series", .text = &request.series},
        {"step", "N", "its step (0)", .number = &request.step, DIO_QUANTITY_COUNT, 0, UINT64_MAX},
        {"variable", "NAME", "the array", .text = &request.variable},
        {"suffix", "SUFFIX", "of the index (index.json)", .text = &request.suffix},
        {NULL},
    };
    dio_parse_command_line(argc, argv,
                           "Usage: dartio-blocks --dir DIR --series NAME --step N --variable NAME\n"
                           "Reads for `dartio query`, over pipes.",
                           options);
    if (!request.directory || !request.series || !request.variable)
        dio_exit_usage("--dir, --series and --variable are required; see --help");
    char series[DIO_NAME_MAX_BYTES + 1];
    const char *reason;
    if (dio_name_normalize(request.series, series, &reason) != 0)
        dio_exit_usage("the series '%s': %s", request.series, reason);
    request.series = series;

    struct dio_catalog catalog;
    struct dio_snapshot snapshot;
    dio_catalog_open(&catalog, request.directory);
    int error = load_step(&snapshot, &catalog, &request);
    error = error ? error : send_bytes(&snapshot.version, sizeof snapshot.version);
    error = error ? error : send_index(&snapshot, request.suffix);
    error = error ? error : send_boxes(&snapshot, &request);
    if (error)
        dio_log("%s", dio_error_text());
    dio_snapshot_free(&snapshot);
    dio_catalog_close(&catalog);
    return error != 0;
}
