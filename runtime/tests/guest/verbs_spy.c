/* Preloaded into a client: stops it as soon as it has accepted its first RDMA connection, as if it
 * had lost the processor. */
#include <dlfcn.h>
#include <signal.h>
#include <stdbool.h>

int rdma_accept(void *id, void *parameters)
{
    static bool has_stopped;
    __typeof__(rdma_accept) *accept;
    *(void **)&accept = dlsym(dlopen("librdmacm.so.1", RTLD_NOW), "rdma_accept");
    int result = accept(id, parameters);
    if (!has_stopped) {
        has_stopped = true;
        raise(SIGSTOP);
    }
    return result;
}
