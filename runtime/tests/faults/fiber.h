/* Functions that run on stacks of their own, one at a time, and can be given up at any point. */
#pragma once

struct fiber;

/* It first runs when it is resumed. */
struct fiber *fiber_create(void (*run)(void *argument), void *argument);

/* Of any fiber but the running one, whether or not its function has returned. */
void fiber_destroy(struct fiber *fiber);

/* From the driver's own stack. Returns when the fiber yields or its function returns. */
void fiber_resume(struct fiber *fiber);
void fiber_yield(void);
