/* What a preloaded library adds to a call. Two processes, of which one has it, take turns on one
 * core in batches of about a millisecond, so whatever else the machine does hits both alike. */
#include "application.h"

#include "base/clock.h"
#include "base/options.h"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>

#define PAGE_BYTES 4096

/* Both processes use the same files, but for the one that they write under the glob. */
static struct {
    struct path old, made, renamed, matching;
    int old_fd, matching_fd;
    uint64_t matching_bytes;
} files;

static _Alignas(PAGE_BYTES) uint8_t page[PAGE_BYTES];

static void call_open(void)
{
    int fd = open(files.old.text, O_RDONLY);
    require(fd >= 0 && close(fd) == 0, "open");
}

static void call_stat(void)
{
    struct stat status;
    require(stat(files.old.text, &status) == 0 && status.st_size == PAGE_BYTES, "stat");
}

static void call_read(void)
{
    require(pread(files.old_fd, page, PAGE_BYTES, 0) == PAGE_BYTES, "pread");
}

static void call_write(void)
{
    require(pwrite(files.old_fd, page, PAGE_BYTES, 0) == PAGE_BYTES, "pwrite");
}

static void call_stdio(void)
{
    FILE *stream = fopen(files.old.text, "r+");
    require(stream && fwrite(page, 64, 1, stream) == 1 && fflush(stream) == 0 &&
                fread(page + 64, 64, 1, stream) == 1 && fclose(stream) == 0,
            "stdio");
}

/* A link makes the name, for a new inode costs so much that it would hide the rest. */
static void call_rename(void)
{
    require(link(files.old.text, files.made.text) == 0 &&
                rename(files.made.text, files.renamed.text) == 0 && unlink(files.renamed.text) == 0,
            "rename");
}

static void call_start(void)
{
    pid_t child;
    if (posix_spawn(&child, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, environ) != 0)
        fail("cannot start /bin/true");
    await_children();
}

static void call_offload(void)
{
    require(write(files.matching_fd, page, PAGE_BYTES) == PAGE_BYTES, "write");
    files.matching_bytes += PAGE_BYTES;
}

static const struct call {
    const char *name;
    void (*make)(void);
    int batch_size;
} calls[] = {{"open", call_open, 500},   {"stat", call_stat, 1000},
             {"read", call_read, 2000},  {"write", call_write, 1000},
             {"stdio", call_stdio, 200}, {"rename", call_rename, 50},
             {"start", call_start, 1},   {"offload", call_offload, 100}};

/* The read returns only when the last write has landed. */
static void check_matching_page(uint64_t offset)
{
    uint8_t found[PAGE_BYTES];
    require(pread(files.matching_fd, found, PAGE_BYTES, (off_t)offset) == PAGE_BYTES, "pread");
    payload_check(found, 0, 0, PAGE_BYTES);
}

static double time_batch(const struct call *call)
{
    call->make(); /* the other process has had the caches */
    uint64_t start_ns = dio_now_ns();
    for (int i = 0; i < call->batch_size; i++)
        call->make();
    uint64_t time_ns = dio_now_ns() - start_ns;
    if (files.matching_bytes > 0)
        check_matching_page(files.matching_bytes - PAGE_BYTES);
    return (double)time_ns / 1e9 / call->batch_size;
}

static void open_files(const char *directory)
{
    const struct job job = {.directory = directory};
    files.old = file_path(&job, 0, ".log");
    files.made = file_path(&job, 1, ".log");
    files.renamed = file_path(&job, 2, ".log");
    files.matching = file_path(&job, (uint64_t)getpid(), ".ckpt");
    files.old_fd = open(files.old.text, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    files.matching_fd = open(files.matching.text, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    require(files.old_fd >= 0 && files.matching_fd >= 0, directory);
    payload_fill(page, 0, PAGE_BYTES);
    call_write();
}

/* The last write shows the server that the library was there, even if no other one matched. */
static void serve(const struct call *call, const char *directory)
{
    open_files(directory);
    for (char turn; recv(STDIN_FILENO, &turn, 1, 0) == 1;)
        send_all(STDIN_FILENO, &(double){time_batch(call)}, sizeof(double));
    call_offload();
    for (uint64_t offset = 0; offset < files.matching_bytes; offset += PAGE_BYTES)
        check_matching_page(offset);
}

/* Runs this program again, and returns a socket to it. */
static int start_worker(char **argv, const char *preload)
{
    int ends[2];
    require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0, "socketpair");
    if (fork_dependant() == 0) {
        require(dup2(ends[1], STDIN_FILENO) >= 0 && setenv("LD_PRELOAD", preload, 1) == 0, "dup2");
        execv(argv[0], argv);
        require(false, argv[0]);
    }
    close(ends[1]);
    return ends[0];
}

static void stay_on_this_core(void)
{
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET((size_t)sched_getcpu(), &only);
    require(sched_setaffinity(0, sizeof only, &only) == 0, "sched_setaffinity");
}

static void alternate(char **argv, const char *preload, uint64_t batches)
{
    stay_on_this_core();
    const int workers[] = {start_worker(argv, ""), start_worker(argv, preload)};
    for (uint64_t turn = 0; turn < 2 * batches; turn++) {
        size_t which = (turn + 1) / 2 % 2; /* 0, 1, 1, 0: each follows either as often */
        double time_s;
        send_all(workers[which], "", 1);
        receive_all(workers[which], &time_s, sizeof time_s);
        report(which ? "loaded_s" : "plain_s", time_s);
    }
    close(workers[0]);
    close(workers[1]);
    await_children();
}

static const struct call *find_call(const char *name)
{
    for (size_t i = 0; i < DIO_COUNT(calls); i++) {
        if (strcmp(calls[i].name, name) == 0)
            return &calls[i];
    }
    dio_exit_usage("there is no call '%s'", name);
}

int main(int argc, char **argv)
{
    const char *name = calls[0].name, *directory = ".", *preload = "";
    uint64_t batches = 1;
    bool is_worker = false;
    const struct dio_option options[] = {
        {"call", "NAME", "what to time", .text = &name},
        {"dir", "DIR", "where the files go", .text = &directory},
        {"preload", "LIBRARY", "for the second process", .text = &preload},
        {"batches", "N", "for each process", .number = &batches, .most = 1000000},
        {"worker", NULL, "be one of the two", .flag = &is_worker},
        {0},
    };
    dio_parse_command_line(argc, argv, "One trial of the benchmark. benchmark.py runs it.",
                           options);
    const struct call *call = find_call(name);
    char *again[] = {argv[0], "--worker", "--call", (char *)name, "--dir", (char *)directory, NULL};
    if (is_worker)
        serve(call, directory);
    else
        alternate(again, preload, batches);
    return 0;
}
