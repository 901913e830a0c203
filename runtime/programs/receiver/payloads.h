/*
 * The memory that blocks wait in between the socket and the disk. Buffers are page-aligned and
 * used again and again, and what a link and the whole process have lent to the store is bounded.
 */
#pragma once

#include "store/store.h"

#include <pthread.h>

struct payloads;

/* What one link has lent. */
struct account {
    struct payloads *payloads;
    struct dio_list buffers;
    uint64_t bytes;
    uint32_t count;
    struct buffer *waiting; /* for room */
    struct dio_list in_waiting;
    pthread_cond_t admitted;
};

struct buffer {
    struct dio_payload payload; /* releasing it is buffer_release */
    struct account *account;
    struct dio_list in_list; /* of idle ones, or the account's */
    uint32_t size_class, holders;
    bool is_lent;
};

struct payloads *payloads_create(void);
void payloads_destroy(struct payloads *payloads);

void account_open(struct account *account, struct payloads *payloads);

/* Every buffer must be back. */
void account_close(struct account *account);

/* Never waits, since a link's other streams may need this one's message to go on. NULL without
 * memory. */
struct buffer *buffer_take(struct account *account, size_t size_bytes);

/* Waits until the account and the process have room for it. One thread of an account at a time. */
void buffer_lend(struct buffer *buffer);

/* Becomes one more holder of the lent buffer with these bytes. */
struct buffer *buffer_hold(struct account *account, const uint8_t *bytes);

/* From any thread. */
void buffer_release(struct buffer *buffer);
