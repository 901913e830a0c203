/* Answers the fetches that read a directory, from any number of threads. Many clients' requests
 * come interleaved, so the files last used stay open. */
#pragma once

#include "store/directory.h"

struct dio_reader;

struct dio_reader *dio_reader_create(const struct dio_directory *directory, uint32_t files_max);
void dio_reader_destroy(struct dio_reader *reader);

/* DIO_FETCH_BYTES, _SIZE, _LATEST_STEP or _DIGEST. Fails with a message. */
int dio_reader_fetch(struct dio_reader *reader, const char *name, const struct dio_fetch *fetch,
                     void *payload, struct dio_fetched *answer);

/* For others' slow answers to count their steps in. */
atomic_uint_fast64_t *dio_reader_counter(struct dio_reader *reader);

/* Changes for as long as a slow answer is getting nearer. */
uint64_t dio_reader_progress(const struct dio_reader *reader);

/* Gives back the descriptors and the memory if nobody has read for a while. One thread calls this
 * now and then, and it waits for no other. */
void dio_reader_rest(struct dio_reader *reader);
