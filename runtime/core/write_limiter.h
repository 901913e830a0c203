/*
 * Managed writes (Abbasi 2009, section IV-D): which storage target gets a file, and who may write
 * there next. A *permit* covers one write or one sync, never a stream's life, and whoever has one
 * waits for no other. So the queue always moves, however many streams are open.
 */
#pragma once

#include "core/base.h"

enum {
    DIO_TARGETS_MAX = 256
};

/* Zeroed but for the first three, it is ready. */
struct dio_write_limiter {
    uint32_t target_count; /* at least 1 */
    uint32_t writers_max;  /* for each target */
    uint32_t next_target;  /* daemons that share targets should start at different ones */
    struct {
        uint64_t asked, ended;
    } permits[DIO_TARGETS_MAX];
};

struct dio_ticket {
    uint32_t target;
    uint64_t number;
};

uint32_t dio_write_limiter_choose(struct dio_write_limiter *limiter);

struct dio_ticket dio_write_limiter_ask(struct dio_write_limiter *limiter, uint32_t target);
bool dio_write_limiter_is_due(const struct dio_write_limiter *limiter, struct dio_ticket ticket);
void dio_write_limiter_release(struct dio_write_limiter *limiter, uint32_t target);
