#include "preload/client.h"

#include "preload/guard.h"
#include "preload/names.h"
#include "preload/report.h"
#include "preload/wrap.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define RESERVED_DESCRIPTORS 64

struct dart dart;

static const char *load(void)
{
    Dl_info self;
    struct path path;
    if (!dladdr(&dart, &self) || !realpath(self.dli_fname, path.text))
        return "cannot find " CLIENT_LIBRARY;
    char beside[PATH_MAX + sizeof CLIENT_LIBRARY];
    snprintf(beside, sizeof beside, "%s/" CLIENT_LIBRARY, path_parent(&path).text);
    void *library = dlopen(beside, RTLD_NOW);
    if (!library)
        return dlerror();
#define FIND(call)                                                                                 \
    if (!(*(void **)&dart.call = dlsym(library, "dart_" #call)))                                   \
        return dlerror();
    CLIENT_CALLS(FIND)
    return NULL;
}

/* Shell scripts and old programs take low descriptors by number, without asking if they are free.
 * So those are kept occupied while the client opens its own. */
static int init_above_low_descriptors(void)
{
    int fillers[RESERVED_DESCRIPTORS + 1], count = 0, fd = 0;
    while (fd < RESERVED_DESCRIPTORS && count <= RESERVED_DESCRIPTORS &&
           (fd = open("/", O_PATH | O_CLOEXEC)) >= 0)
        fillers[count++] = fd;
    /* Only this process can give a file its mode, in commit_finish, and make others wait for it. */
    int error = dart.init("readers=owner,orphans=drop", &dart.client);
    while (count > 0)
        close(fillers[--count]);
    return error;
}

/* The fabric connects, and the client reconnects, long after that. */
static int above_low_descriptors(int fd)
{
    if (!is_inside() || fd < 0 || fd >= RESERVED_DESCRIPTORS)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, RESERVED_DESCRIPTORS);
    if (moved < 0)
        return fd;
    close(fd);
    return moved;
}

#define MAKES_DESCRIPTOR(name, parameters, arguments)                                              \
    WRAP(int, name, parameters)                                                                    \
    {                                                                                              \
        return above_low_descriptors(REAL(name)(UNPACK arguments));                                \
    }

// clang-format off
MAKES_DESCRIPTOR(socket, (int domain, int type, int protocol), (domain, type, protocol))
MAKES_DESCRIPTOR(accept, (int fd, void *peer, void *size), (fd, peer, size))
MAKES_DESCRIPTOR(accept4, (int fd, void *peer, void *size, int flags), (fd, peer, size, flags))
// clang-format on

const char *client_start(void)
{
    static char refusal[512]; /* a second try would cost another timeout */
    if (!dart.client && !refusal[0]) {
        const char *why = load();
        if (!why && init_above_low_descriptors() != 0)
            why = dart.last_error();
        snprintf(refusal, sizeof refusal, "%s", why ? why : "");
    }
    return dart.client ? NULL : refusal;
}

void client_stop(void)
{
    if (dart.client && dart.finalize(dart.client) != 0 && !report_any_failure())
        report_failure("a file", dart.last_error());
    dart.client = NULL;
}
