#include "check/check.h"

#include "base/daemon.h"
#include "base/launcher.h"
#include "base/options.h"

#include <stdarg.h>
#include <stdio.h>

void check_validate_pair(bool pair, bool check, bool has_directory)
{
    if (pair && !(check && has_directory))
        dio_exit_usage("--pair needs --check, and --dir DIR for the two checks to meet in");
    if (pair && dio_launcher_ranks() > 2)
        dio_exit_usage("--pair takes two processes, one on each node, as from srun -N 2 -n 2");
}

struct check check_begin(uint64_t timeout_ns, bool is_paired)
{
    return (struct check){timeout_ns, is_paired, dio_daemon_start()};
}

void check_say(struct check *check, enum verdict verdict, const char *topic, const char *format,
               ...)
{
    static const char *const words[] = {
        [CHECK_OK] = "ok", [CHECK_NOTE] = "note", [CHECK_FIX] = "FIX"};
    check->problems += verdict == CHECK_FIX;
    printf("%-4s  %-13s  ", words[verdict], topic);
    va_list arguments;
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
}

bool check_is_interrupted(const struct check *check)
{
    return dio_await(check->signal_fd, POLLIN, 0) == 0;
}

void check_fill(uint8_t *payload, uint64_t size_bytes)
{
    for (uint64_t i = 0; i < size_bytes; i++)
        payload[i] = (uint8_t)(i * i * UINT64_C(0x9e3779b97f4a7c15) >> 56);
}

int check_end(const struct check *check)
{
    if (check_is_interrupted(check)) {
        puts("Interrupted.");
        return 1;
    }
    if (check->problems == 0)
        puts("Nothing to fix.");
    else
        printf("%u %s to fix.\n", check->problems, check->problems == 1 ? "thing" : "things");
    return check->problems > 0;
}
