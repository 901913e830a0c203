#include "base/trace_file.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define LINE_BYTES (sizeof(struct dio_trace_word) + 1024)

struct dio_trace_word dio_trace_word(const char *text)
{
    struct dio_trace_word word;
    char *end = word.text;
    for (size_t i = 0; text[i] && i < DIO_NAME_MAX_BYTES; i++) {
        unsigned char byte = (unsigned char)text[i];
        if (byte > ' ' && byte <= '~' && byte != '%')
            *end++ = (char)byte;
        else
            end += snprintf(end, sizeof "%FF", "%%%02X", byte);
    }
    *end = '\0';
    return word;
}

/* To write past `ulimit -f` would kill the application with SIGXFSZ. */
static int append(const struct dio_trace_file *file, const char *line, size_t size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && file->size_bytes + size > limit.rlim_cur)
        return -EFBIG;
    int fd = open(file->path, O_WRONLY | O_CLOEXEC);
    int error = fd < 0 ? -errno : dio_write_at(fd, line, size, file->size_bytes);
    dio_close(&fd);
    return error;
}

void dio_trace_file_add(struct dio_trace_file *file, const char *format, ...)
{
    if (!file->path[0])
        return;
    char line[LINE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    size_t size = dio_min((size_t)vsnprintf(line, sizeof line, format, arguments), sizeof line - 1);
    va_end(arguments);
    line[size++] = '\n';
    int error = append(file, line, size);
    file->size_bytes += size;
    if (error) {
        dprintf(STDERR_FILENO, "dartio: the trace ends here, and checkpoints go on: %s\n",
                dio_strerror(error));
        file->path[0] = '\0';
    }
}

/* The path is made absolute, for the application may change its directory. */
static int create(struct dio_trace_file *file, const char *directory,
                  const struct dio_trace_head *head)
{
    char absolute[PATH_MAX];
    mkdir(directory, 0777); /* if that matters, what follows fails too */
    if (!realpath(directory, absolute))
        return -errno;
    if (snprintf(file->path, sizeof file->path, "%s/%" PRIu32 "-%016" PRIx64 ".trace", absolute,
                 head->rank, head->id) >= PATH_MAX)
        return -ENAMETOOLONG;
    int fd = open(file->path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    return fd < 0 ? -errno : close(fd);
}

void dio_trace_file_begin(struct dio_trace_file *file, const char *directory,
                          const struct dio_trace_head *head)
{
    *file = (struct dio_trace_file){.epoch_ns = head->epoch_ns};
    int error = create(file, directory, head);
    if (error) {
        dprintf(STDERR_FILENO, "dartio: no trace is recorded in %s: %s\n", directory,
                dio_strerror(error));
        file->path[0] = '\0';
    }
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    uint64_t unix_epoch_ns = (uint64_t)(dio_unix_time_s() * 1e9) - (dio_now_ns() - head->epoch_ns);
    dio_trace_file_add(file,
                       "dartio-trace 1\nclient rank=%" PRIu32 " ranks=%" PRIu32 " run=%016" PRIx64
                       " host=%s buffer=%" PRIu64 " ack=%s epoch=%" PRIu64 " init=%" PRIu64
                       " time=%" PRIu64,
                       head->rank, head->ranks, head->run, dio_trace_word(host).text,
                       head->buffer_bytes, head->ack, unix_epoch_ns, head->init_ns - head->epoch_ns,
                       head->started_ns - head->epoch_ns);
}

struct totals_text {
    char text[192];
};

static struct totals_text text_of(const struct dio_trace_file *file, struct dio_trace_totals totals)
{
    struct totals_text text;
    snprintf(text.text, sizeof text.text,
             "time=%" PRIu64 " compute=%" PRIu64 " communicate=%" PRIu64 " phases=%" PRIu64
             " awaited=%" PRIu64,
             totals.now_ns - file->epoch_ns, totals.compute_ns, totals.communicate_ns,
             totals.phases, totals.awaited_ns);
    return text;
}

void dio_trace_file_stream(struct dio_trace_file *file, const char *kind, const char *name,
                           const struct dio_tally *tally, struct dio_trace_totals totals)
{
    dio_trace_file_add(file,
                       "%s name=%s bytes=%" PRIu64 " timed_bytes=%" PRIu64 " opened=%" PRIu64
                       " compute_at_open=%" PRIu64 " calls=%" PRIu64 " wait=%" PRIu64 " %s",
                       kind, dio_trace_word(name).text, tally->size_bytes, tally->timed_bytes,
                       tally->opened_ns - file->epoch_ns, tally->compute_at_open_ns,
                       tally->calls_ns, tally->wait_ns, text_of(file, totals).text);
}

void dio_trace_file_end(struct dio_trace_file *file, uint64_t failed, uint64_t commit_lag_max_ns,
                        struct dio_trace_totals totals)
{
    dio_trace_file_add(file, "end failed=%" PRIu64 " commit_lag_max=%" PRIu64 " %s", failed,
                       commit_lag_max_ns, text_of(file, totals).text);
    file->path[0] = '\0';
}
