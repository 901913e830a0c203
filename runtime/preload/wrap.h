/* How a function of libc is replaced. */
#pragma once

#include "preload/guard.h"

#include <errno.h>
#include <stdatomic.h>
#include <sys/types.h>

_Static_assert(sizeof(long) == 8, "a call and its 64 variant are taken to be one");

#define EXPORTED __attribute__((visibility("default")))
#define UNPACK(...) __VA_ARGS__

/* Starts the definition of the symbol `name`. Its C name differs, so that the redirections and
 * attributes in libc's headers do not apply to it. */
#define WRAP(type, name, parameters)                                                               \
    EXPORTED type wrap_##name parameters __asm__(#name);                                           \
    type wrap_##name parameters

/* A second symbol for a wrapper above. */
#define ALIAS(name, other)                                                                         \
    EXPORTED extern __typeof__(wrap_##name) wrap_##other __asm__(#other)                           \
        __attribute__((alias(#name)))

#define SYMBOL(name)                                                                               \
    ({                                                                                             \
        static struct symbol symbol __attribute__((section("real_symbols"))) = {#name};            \
        &symbol;                                                                                   \
    })

/* The function that the wrapper of `name` hides. The second is NULL before the library's start. */
#define REAL(name) ((__typeof__(&wrap_##name))next_symbol(SYMBOL(name)))
#define REAL_IF_FOUND(name) atomic_load_explicit(&SYMBOL(name)->address, memory_order_relaxed)

/* A wrapper that does something first, and then leaves the call to libc. */
#define BEFORE(first, type, name, parameters, arguments)                                           \
    WRAP(type, name, parameters)                                                                   \
    {                                                                                              \
        first;                                                                                     \
        return REAL(name)(UNPACK arguments);                                                       \
    }

/* One that, if it `matters`, leaves the call to libc only when `attempt` gives PASS. Otherwise it
 * is a test and a jump: even a frame would show, as a mispredicted return after the system call. */
#define TRYING(matters, attempt, type, name, parameters, arguments)                                \
    static __attribute__((noinline)) type try_##name parameters;                                   \
    WRAP(type, name, parameters)                                                                   \
    {                                                                                              \
        __typeof__(&wrap_##name) real = REAL_IF_FOUND(name);                                       \
        return (real && !(matters) ? real : try_##name)(UNPACK arguments);                         \
    }                                                                                              \
    static type try_##name parameters                                                              \
    {                                                                                              \
        type result = (matters) ? (attempt) : PASS;                                                \
        return result != PASS ? result : REAL(name)(UNPACK arguments);                             \
    }

/* Returns `result`, or fails like libc if there is an errno. */
static inline int failing_with(int error_number, int result)
{
    if (!error_number)
        return result;
    errno = error_number;
    return -1;
}

struct symbol {
    const char *name;
    void *_Atomic address;
};

void *find_symbol(struct symbol *symbol);

/* Another library's constructor may make a call before find_all_symbols has run. */
static inline void *next_symbol(struct symbol *symbol)
{
    void *address = atomic_load_explicit(&symbol->address, memory_order_relaxed);
    return address ? address : find_symbol(symbol);
}

/* Spares later calls dlsym, which takes the loader's lock and is no call for a signal handler. */
void find_all_symbols(void);

/* wrap_stdio.c. Returns false if this libc's streams are not as expected. */
bool hook_stdio(void);

/* libc's own, for use outside as well. */
int real_openat(int directory, const char *path, int flags, mode_t mode);
int real_close(int fd);
void *real_mmap(void *place, size_t size, int protection, int flags, int fd, off_t offset);
long real_syscall(long number, long a, long b, long c, long d, long e);
