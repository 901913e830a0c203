#include "operate/intermediates.h"

#include "base/checksum.h"
#include "base/error.h"
#include "base/system.h"
#include "store/path.h"
#include "store/survey.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static struct dio_ledger_path numbered(struct dio_step_id step, uint64_t number, const char *suffix)
{
    char entry[DIO_NAME_PART_MAX_BYTES + 1];
    snprintf(entry, sizeof entry, "%016" PRIx64 ".%s", number, suffix);
    return dio_ledger_path(DIO_LEDGER_WORK, step, entry);
}

struct dio_ledger_path dio_draft_path(struct dio_step_id step, const char *suffix)
{
    return numbered(step, dio_random_u64(), suffix);
}

int dio_intermediates_save(int root, struct dio_step_id step, uint64_t key, struct dio_bytes bytes)
{
    struct dio_ledger_path draft = dio_draft_path(step, "new");
    int fd = dio_ledger_open(root, draft.text, O_WRONLY | O_CREAT | O_EXCL);
    if (fd < 0)
        return fd;
    uint64_t checksum = dio_checksum(bytes.data, bytes.size);
    int error = dio_write_at(fd, bytes.data, bytes.size, 0);
    error = error ? error : dio_write_at(fd, &checksum, sizeof checksum, bytes.size);
    close(fd);
    if (!error && renameat(root, draft.text, root, numbered(step, key, "derived").text) != 0)
        error = -errno;
    return error ? dio_fail(error, "cannot write %s: %s", draft.text, dio_strerror(error)) : 0;
}

static bool strip_checksum(struct dio_bytes *bytes)
{
    uint64_t checksum;
    if (bytes->size < sizeof checksum)
        return false;
    bytes->size -= sizeof checksum;
    memcpy(&checksum, bytes->data + bytes->size, sizeof checksum);
    return checksum == dio_checksum(bytes->data, bytes->size);
}

int dio_intermediates_load(int root, struct dio_step_id step, uint64_t key, struct dio_bytes *bytes)
{
    struct dio_ledger_path path = numbered(step, key, "derived");
    int fd = dio_ledger_open(root, path.text, O_RDONLY);
    struct dio_file_status status = {0};
    int error = fd < 0 ? fd : dio_fs_status(fd, "", 0, &status);
    *bytes = (struct dio_bytes){dio_must_allocate(status.size_bytes + 1), status.size_bytes};
    error = error ? error : dio_read_at(fd, bytes->data, &bytes->size, 0);
    dio_close(&fd);
    if (!error && !strip_checksum(bytes))
        error = -EBADMSG;
    return error ? dio_fail(error, "cannot read %s: %s", path.text, dio_strerror(error)) : 0;
}

static int remove_entry(void *directory, const char *entry)
{
    unlinkat(*(int *)directory, entry, 0);
    return 0;
}

void dio_intermediates_clear(int root, struct dio_step_id step)
{
    struct dio_ledger_path path = dio_ledger_path(DIO_LEDGER_WORK, step, "");
    int directory = dio_path_open_parent(root, path.text, false);
    if (directory < 0)
        return;
    dio_path_each_entry(directory, "", remove_entry, &directory);
    close(directory);
    unlinkat(root, path.text, AT_REMOVEDIR);
}

static void forget_if_gone(int root, struct dio_step_id step)
{
    if (faccessat(root, dio_step_path(step.series, step.number).text, F_OK, 0) == 0 ||
        errno != ENOENT)
        return;
    struct dio_outputs statuses = {0};
    dio_statuses_read(root, step, &statuses);
    for (size_t i = 0; i < statuses.list.count; i++) {
        const struct dio_output *status = &statuses.list.items[i];
        if (status->state == DIO_OUTPUT_PENDING && !status->version)
            dio_output_retire(root, status);
    }
    dio_outputs_free(&statuses);
    dio_intermediates_clear(root, step);
}

void dio_intermediates_sweep(struct dio_catalog *catalog, const char *series)
{
    struct dio_ledger_path steps =
        dio_ledger_path(DIO_LEDGER_WORK, (struct dio_step_id){series, 0}, "");
    steps.text[strlen(steps.text) - strlen("/0/")] = '\0';
    dio_numbers numbers;
    dio_series_list(catalog, steps.text, &numbers);
    for (size_t i = 0; i < numbers.count; i++)
        forget_if_gone(catalog->root, (struct dio_step_id){series, numbers.items[i]});
    free(numbers.items);
}
