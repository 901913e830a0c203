/* Notes what each process has allocated, so that one that is killed leaks nothing, and one that
 * ends in good order can be held to having freed it all. */
#include "process.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
void *__real_aligned_alloc(size_t alignment, size_t size);
void __real_free(void *memory);

struct allocation {
    void *memory;
    struct allocation *next_in_bucket;
    struct dio_list in_process;
};

static struct allocation *buckets[4093];

static struct allocation **bucket_of(const void *memory)
{
    return &buckets[(uintptr_t)memory / 16 % DIO_COUNT(buckets)];
}

static void *note(void *memory)
{
    if (!memory || !this_process)
        return memory;
    struct allocation *allocation = __real_malloc(sizeof *allocation);
    *allocation = (struct allocation){memory, *bucket_of(memory)};
    *bucket_of(memory) = allocation;
    dio_list_init(&allocation->in_process);
    dio_list_move_to_end(&this_process->allocations, &allocation->in_process);
    return memory;
}

static void forget(const void *memory)
{
    struct allocation **link = bucket_of(memory);
    while (*link && (*link)->memory != memory)
        link = &(*link)->next_in_bucket;
    struct allocation *allocation = *link;
    if (!allocation)
        return;
    *link = allocation->next_in_bucket;
    dio_list_remove(&allocation->in_process);
    __real_free(allocation);
}

void *__wrap_malloc(size_t size)
{
    return note(__real_malloc(size));
}

void *__wrap_calloc(size_t count, size_t size)
{
    return note(__real_calloc(count, size));
}

void *__wrap_aligned_alloc(size_t alignment, size_t size)
{
    return note(__real_aligned_alloc(alignment, size));
}

void *__wrap_realloc(void *memory, size_t size)
{
    forget(memory);
    return note(__real_realloc(memory, size));
}

void __wrap_free(void *memory)
{
    forget(memory);
    __real_free(memory);
}

char *__wrap_strndup(const char *text, size_t length_max)
{
    size_t length = strnlen(text, length_max);
    return memcpy(__wrap_calloc(1, length + 1), text, length);
}

char *__wrap_strdup(const char *text)
{
    return __wrap_strndup(text, strlen(text));
}

int __wrap_asprintf(char **text, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(text, format, arguments);
    va_end(arguments);
    note(length < 0 ? NULL : *text);
    return length;
}

void *driver_allocate(size_t size)
{
    void *memory = __real_calloc(1, size);
    require(memory, "the driver is out of memory");
    return memory;
}

void heap_release(struct process *process)
{
    dio_list_each (allocation, &process->allocations, struct allocation, in_process)
        __wrap_free(allocation->memory);
}
