/* dart_init on two threads at once. It fails if one reads the environment while the other changes
 * it, for setenv may free the table that getenv walks. The linker sends both calls here. */
#include <dartio.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static atomic_int changing, changes, clashes, has_joined;

// NOLINTBEGIN(*-reserved-identifier,cert-dcl*,readability-identifier-naming)
char *__real_getenv(const char *name);
int __real_setenv(const char *name, const char *value, int overwrite);

char *__wrap_getenv(const char *name)
{
    clashes += changing;
    return __real_getenv(name);
}

/* The pause only widens the window. */
int __wrap_setenv(const char *name, const char *value, int overwrite)
{
    changing = 1;
    changes++;
    usleep(20000);
    int result = __real_setenv(name, value, overwrite);
    changing = 0;
    return result;
}
// NOLINTEND(*-reserved-identifier,cert-dcl*,readability-identifier-naming)

static void *read_options_again_and_again(void *unused)
{
    for (dart_client *client; !has_joined;)
        dart_init("no-such-option", &client);
    return unused;
}

int main(void)
{
    pthread_t other;
    pthread_create(&other, NULL, read_options_again_and_again, NULL);
    dart_client *client;
    int error = dart_init(NULL, &client);
    has_joined = 1;
    pthread_join(other, NULL);
    printf("%s, %d clashes\n", changes > 0 ? "changed" : "unchanged", clashes);
    return error || dart_finalize(client);
}
