/* Processes, sockets and failures, for programs that may simply exit. */
#include "contender.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/system.h"

#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

void require(bool succeeded, const char *what)
{
    if (!succeeded)
        fail("%s: %s", what, dio_strerror(-errno));
}

uint8_t *warm_memory(uint64_t size_bytes)
{
    uint8_t *memory = dio_payload_map(size_bytes);
    if (!memory)
        dio_die(1);
    return memory;
}

int fork_dependant(void)
{
    pid_t parent = getpid(), child = dio_must(fork(), "fork");
    if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent))
        _exit(1);
    return child;
}

void await_children(void)
{
    for (int status; wait(&status) > 0;) {
        if (WIFSIGNALED(status))
            fail("a child process ended: %s", strsignal(WTERMSIG(status)));
        if (WEXITSTATUS(status) != 0)
            _exit(1); /* it has said why */
    }
}

void send_all(int socket, const void *bytes, size_t size)
{
    require(send(socket, bytes, size, MSG_NOSIGNAL) == (ssize_t)size, "send");
}

void receive_all(int socket, void *bytes, size_t size)
{
    if (recv(socket, bytes, size, MSG_WAITALL) != (ssize_t)size)
        fail("the other end has gone");
}

void send_receipt(int link)
{
    send_all(link, &(uint64_t){dio_now_ns()}, sizeof(uint64_t));
}

void await_receipts(struct client *client)
{
    for (uint64_t i = 0; i < client->undelivered; i++)
        receive_all(client->link, &client->received_ns, sizeof client->received_ns);
}

struct path file_path(const struct job *job, uint64_t file, const char *suffix)
{
    struct path path;
    if (!job->directory)
        fail("%s needs --dir", job->contender->name);
    snprintf(path.text, sizeof path.text, "%s/%" PRIu64 "%s", job->directory, file, suffix);
    return path;
}
