#include "base/program.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

static void use_ordinary_signals(posix_spawnattr_t *attributes)
{
    sigset_t none, all;
    sigemptyset(&none);
    sigfillset(&all);
    posix_spawnattr_setsigmask(attributes, &none);
    posix_spawnattr_setsigdefault(attributes, &all);
    posix_spawnattr_setflags(attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
}

/* It gets none of the sockets that libfabric leaves open across exec. Before glibc 2.34 they must
 * be named one by one, and closing one that has gone meanwhile is no error. */
static void close_other_descriptors(posix_spawn_file_actions_t *actions)
{
#if __GLIBC_PREREQ(2, 34)
    posix_spawn_file_actions_addclosefrom_np(actions, STDERR_FILENO + 1);
#else
    DIR *listing = opendir("/proc/self/fd");
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (fd > STDERR_FILENO)
            posix_spawn_file_actions_addclose(actions, fd);
    }
    if (listing)
        closedir(listing);
#endif
}

static void choose_descriptors(posix_spawn_file_actions_t *actions, int input)
{
    if (input < 0)
        posix_spawn_file_actions_addopen(actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    else
        posix_spawn_file_actions_adddup2(actions, input, STDIN_FILENO);
    close_other_descriptors(actions);
}

int dio_program_run(struct dio_program program)
{
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    if (!program.inherits_signals)
        use_ordinary_signals(&attributes);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    choose_descriptors(&actions, program.input);
    pid_t child;
    int error = -posix_spawnp(&child, program.words[0], &actions, &attributes,
                              (char *const *)program.words, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    int status = 0;
    if (!error)
        waitpid(child, &status, 0);
    return error ? error : status;
}
