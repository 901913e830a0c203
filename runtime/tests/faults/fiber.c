/* swapcontext costs a system call, so as in QEMU it only enters a new stack, and _longjmp does the
 * switching. Stacks are kept for the next fiber. */
#undef _FORTIFY_SOURCE /* which forbids a jump to another stack */
#include "fiber.h"

#include "chance.h"

#include <setjmp.h>
#include <sys/mman.h>
#include <ucontext.h>

#define STACK_BYTES DIO_MIB
#define GUARD_BYTES (64 * DIO_KIB)

/* These exist under AddressSanitizer. */
__attribute__((weak)) void __sanitizer_start_switch_fiber(void **fake_stack, const void *stack,
                                                          size_t size);
__attribute__((weak)) void __sanitizer_finish_switch_fiber(void *fake_stack, const void **stack,
                                                           size_t *size);

struct fiber {
    struct fiber *next_spare;
    void (*run)(void *argument);
    void *argument;
    jmp_buf start, suspended, *resumption;
    const void *stack;
    size_t stack_bytes;
    void *fake_stack;
};

static struct fiber driver, *running, *spares;

static void announce_departure(struct fiber *from, const struct fiber *to)
{
    if (__sanitizer_start_switch_fiber)
        __sanitizer_start_switch_fiber(&from->fake_stack, to->stack, to->stack_bytes);
}

static void announce_arrival(const struct fiber *at)
{
    struct fiber other, *from = at == &driver ? &other : &driver;
    if (__sanitizer_finish_switch_fiber)
        __sanitizer_finish_switch_fiber(at->fake_stack, &from->stack, &from->stack_bytes);
}

static void transfer(struct fiber *from, struct fiber *to)
{
    from->resumption = &from->suspended;
    if (_setjmp(from->suspended) == 0) {
        announce_departure(from, to);
        _longjmp(*to->resumption, 1);
    }
    announce_arrival(from);
}

void fiber_resume(struct fiber *fiber)
{
    running = fiber;
    transfer(&driver, fiber);
}

void fiber_yield(void)
{
    transfer(running, &driver);
}

static void bottom_of_stack(void)
{
    announce_arrival(running);
    if (_setjmp(running->start) != 0) {
        announce_arrival(running);
        running->run(running->argument);
    }
    fiber_yield();
}

static void enter_stack(struct fiber *fiber)
{
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack = (stack_t){.ss_sp = (void *)fiber->stack, .ss_size = fiber->stack_bytes};
    makecontext(&context, bottom_of_stack, 0);
    running = fiber;
    driver.resumption = &driver.suspended;
    if (_setjmp(driver.suspended) == 0) {
        announce_departure(&driver, fiber);
        setcontext(&context);
    }
    announce_arrival(&driver);
}

/* The fiber lies above its stack. */
static struct fiber *map_fiber(void)
{
    char *memory = mmap(NULL, GUARD_BYTES + STACK_BYTES + sizeof(struct fiber),
                        PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    require(memory != MAP_FAILED && mprotect(memory, GUARD_BYTES, PROT_NONE) == 0,
            "no memory for a stack");
    struct fiber *fiber = (void *)(memory + GUARD_BYTES + STACK_BYTES);
    fiber->stack = memory + GUARD_BYTES;
    fiber->stack_bytes = STACK_BYTES;
    return fiber;
}

struct fiber *fiber_create(void (*run)(void *argument), void *argument)
{
    if (!spares) {
        spares = map_fiber();
        enter_stack(spares);
    }
    struct fiber *fiber = spares;
    spares = fiber->next_spare;
    fiber->run = run;
    fiber->argument = argument;
    fiber->resumption = &fiber->start;
    return fiber;
}

void fiber_destroy(struct fiber *fiber)
{
    fiber->next_spare = spares;
    spares = fiber;
}
