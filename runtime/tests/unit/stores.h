/* Two stores on one directory, as two cooperating servers have them, without any network. */
#pragma once

#include "base/checksum.h"
#include "store/store.h"
#include "unit.h"

#include <ftw.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    CHUNK_BYTES = 4096,
    FILE_BYTES = 3 * CHUNK_BYTES + 100,
};

struct daemon {
    struct dio_store *store;
    struct dio_store_link link;
    sem_t committed, answered;
    struct dio_fetched answer;
    uint8_t fetched[FILE_BYTES];
    int expected_error; /* of the next result */
    char message[DIO_NAME_MAX_BYTES];
};

static struct daemon daemons[2];
static char home[1024];
static uint8_t contents[FILE_BYTES];

static inline void take_reply(struct dio_store_link *link, const struct dio_message *reply)
{
    if (reply->type != DIO_RESULT)
        return;
    struct daemon *daemon = DIO_CONTAINER(link, struct daemon, link);
    snprintf(daemon->message, sizeof daemon->message, "%s", reply->text ?: "");
    if (reply->failure.error != daemon->expected_error) {
        fprintf(stderr, "unexpected result %d: %s\n", reply->failure.error, daemon->message);
        abort();
    }
    sem_post(&daemon->committed);
}

static inline void take_answer(struct dio_store_link *link, const struct dio_message *answer,
                               const uint8_t *bytes)
{
    struct daemon *daemon = DIO_CONTAINER(link, struct daemon, link);
    daemon->answer = answer->fetched;
    if (bytes)
        memcpy(daemon->fetched, bytes, answer->fetched.length);
    sem_post(&daemon->answered);
}

static inline void attach(struct daemon *daemon, struct dio_store *store)
{
    *daemon = (struct daemon){store, {take_reply, take_answer}};
    sem_init(&daemon->answered, 0, 0);
    sem_init(&daemon->committed, 0, 0);
    dio_store_attach(store, &daemon->link);
}

static inline void start_both(struct dio_store_config config)
{
    config.directory = ".";
    for (size_t i = 0; i < 2; i++)
        attach(&daemons[i], dio_store_open(&config));
}

static inline void stop_both(void)
{
    for (size_t i = 0; i < 2; i++) {
        dio_store_detach(daemons[i].store, &daemons[i].link);
        dio_store_close(daemons[i].store);
    }
}

static inline void restart_both(uint64_t keep_steps)
{
    stop_both();
    start_both((struct dio_store_config){.keep_steps = keep_steps});
}

static inline int set_up(void **unused)
{
    (void)unused;
    snprintf(home, sizeof home, "%s/dartio-fetch-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(home) || chdir(home) != 0)
        return -1;
    uint64_t seed = 1;
    for (size_t i = 0; i < FILE_BYTES; i++)
        contents[i] = (uint8_t)random_below(&seed, 256);
    start_both((struct dio_store_config){0});
    return 0;
}

static inline int remove_entry(const char *path, const struct stat *status, int kind,
                               struct FTW *place)
{
    (void)status, (void)kind, (void)place;
    return remove(path);
}

static inline int tear_down(void **unused)
{
    (void)unused;
    stop_both();
    return nftw(home, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

static inline void free_payload(struct dio_payload *payload)
{
    free(payload->bytes);
    free(payload);
}

/* An extent's `bytes` are copied. */
static inline void submit(struct daemon *daemon, struct dio_message message, const void *bytes)
{
    size_t size = message.type == DIO_EXTENT ? message.extent.length : dio_block_length(&message);
    struct dio_payload *payload = size > 0 ? calloc(1, sizeof *payload) : NULL;
    if (payload)
        *payload = (struct dio_payload){malloc(size), free_payload};
    if (payload && bytes)
        memcpy(payload->bytes, bytes, size);
    assert_int_equal(dio_store_submit(daemon->store, &daemon->link, &message, payload), 0);
}

/* Does not wait for the commit. */
static inline void send_file(struct daemon *daemon, const char *name, struct dio_writer writer)
{
    static atomic_uint_fast64_t serial;
    struct dio_stream_id id = {1000 * writer.run + writer.rank, ++serial};
    struct dio_open open = {.block_bytes = CHUNK_BYTES, .writer = writer};
    submit(daemon, (struct dio_message){DIO_OPEN, id, name, .open = open}, NULL);
    for (uint64_t at = 0; at < FILE_BYTES; at += CHUNK_BYTES) {
        uint32_t length = (uint32_t)dio_min(CHUNK_BYTES, FILE_BYTES - at);
        struct dio_extent extent = {at, at, dio_checksum(contents + at, length), .length = length};
        submit(daemon, (struct dio_message){DIO_EXTENT, id, .extent = extent}, contents + at);
    }
    submit(daemon, (struct dio_message){DIO_COMMIT, id, name, .commit = {FILE_BYTES, FILE_BYTES}},
           NULL);
}

static inline void put(const char *name)
{
    send_file(&daemons[0], name, (struct dio_writer){.rank = DIO_NO_RANK});
    sem_wait(&daemons[0].committed);
}

static inline void put_step(uint64_t step, uint32_t writers)
{
    for (uint32_t rank = 0; rank < writers; rank++) {
        char name[64];
        snprintf(name, sizeof name, "s/%ju/%u", (uintmax_t)step, rank);
        send_file(&daemons[rank % 2], name, (struct dio_writer){1, rank, writers});
    }
    for (uint32_t rank = 0; rank < writers; rank++)
        sem_wait(&daemons[rank % 2].committed);
}

static inline struct dio_fetched ask_through(struct daemon *daemon, uint64_t client,
                                             const char *name, struct dio_fetch fetch)
{
    submit(daemon, (struct dio_message){DIO_FETCH, {client}, name, .fetch = fetch}, NULL);
    if (dio_has_answer(&fetch))
        sem_wait(&daemon->answered);
    return daemon->answer;
}

static inline struct dio_fetched ask(size_t index, uint64_t client, const char *name,
                                     struct dio_fetch fetch)
{
    return ask_through(&daemons[index], client, name, fetch);
}

static inline struct dio_fetched size_of(size_t index, const char *name)
{
    return ask(index, 0, name, (struct dio_fetch){DIO_FETCH_SIZE});
}

static inline int read_range(size_t index, const char *name, uint64_t version, uint64_t offset,
                             uint64_t length)
{
    struct dio_fetched answer =
        ask(index, 0, name, (struct dio_fetch){DIO_FETCH_BYTES, (uint32_t)length, offset, version});
    assert_int_equal(answer.length, answer.failure.error ? 0 : length);
    if (!answer.failure.error) {
        assert_memory_equal(daemons[index].fetched, contents + dio_min(offset, FILE_BYTES), length);
        assert_true(answer.checksum == dio_checksum(daemons[index].fetched, length));
    }
    return answer.failure.error;
}

#define IN_NEW_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)
