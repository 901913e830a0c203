#include "workload/verify.h"

#include "base/error.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    READ_BYTES = 256 << 10,
    FILES_NAMED_MAX = 20,
};

struct inspection {
    const struct plan *plan;
    const struct contents *contents;
    int directory;
    uint64_t files, bad_files;
};

static int compare_bytes(const struct contents *contents, const struct file *file, int descriptor)
{
    uint8_t found[READ_BYTES];
    for (uint64_t offset = 0; offset < file->size_bytes;) {
        struct piece expected = contents_piece(contents, file, offset);
        ssize_t count = read(descriptor, found, dio_min(sizeof found, expected.size_bytes));
        if (count < 0)
            return dio_fail_errno("cannot be read");
        if (count == 0)
            return dio_fail(-EIO, "shrank while it was read");
        if (memcmp(found, expected.bytes, (size_t)count) != 0) {
            size_t same = 0;
            while (found[same] == expected.bytes[same])
                same++;
            return dio_fail(-EBADMSG, "differs at byte %" PRIu64, offset + same);
        }
        offset += (uint64_t)count;
    }
    return 0;
}

static int compare(const struct contents *contents, const struct file *file, int descriptor)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0)
        return dio_fail_errno("cannot be read");
    if (!S_ISREG(status.st_mode))
        return dio_fail(-EINVAL, "is not a regular file");
    if ((uint64_t)status.st_size != file->size_bytes)
        return dio_fail(-EBADMSG, "has %" PRIu64 " bytes, not %" PRIu64, (uint64_t)status.st_size,
                        file->size_bytes);
    return compare_bytes(contents, file, descriptor);
}

static int check_file(const struct inspection *inspection, const struct file *file)
{
    int descriptor = openat(inspection->directory, file->name, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor < 0)
        return errno == ENOENT ? dio_fail(-ENOENT, "is missing") : dio_fail_errno("cannot be read");
    int error = compare(inspection->contents, file, descriptor);
    close(descriptor);
    return error;
}

static void check_step(struct inspection *inspection, uint64_t step, uint64_t rank)
{
    for (size_t output = 0; output < inspection->plan->output_count; output++) {
        struct file file;
        if (!plan_file(inspection->plan, output, step, rank, &file))
            continue;
        inspection->files++;
        if (check_file(inspection, &file) != 0 && ++inspection->bad_files <= FILES_NAMED_MAX)
            dio_log("%s %s", file.name, dio_error_text());
    }
}

bool verify_files(const struct plan *plan, const struct contents *contents, const char *directory)
{
    struct inspection inspection = {plan, contents,
                                    open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
    if (inspection.directory < 0) {
        dio_log("cannot open %s: %s", directory, dio_strerror(-errno));
        return false;
    }
    for (uint64_t step = 1; step <= plan->steps; step++) {
        for (uint64_t client = 0; client < plan->clients; client++)
            check_step(&inspection, step, plan->first_rank + client);
    }
    close(inspection.directory);
    if (inspection.bad_files > 0)
        dio_log("%" PRIu64 " of %" PRIu64 " files in %s are not as written", inspection.bad_files,
                inspection.files, directory);
    return inspection.bad_files == 0;
}
