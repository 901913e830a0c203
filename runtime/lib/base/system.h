/* Small services of the operating system. */
#pragma once

#include "core/base.h"

#include <pthread.h>

void dio_random_fill(void *bytes, size_t size);
uint64_t dio_random_u64(void);

/* Memory for payload: on huge pages if possible, faulted in now rather than during the first
 * checkpoint, and kept from fork(), which would make every page copy-on-write. NULL on failure,
 * with a message. */
void *dio_payload_map(uint64_t size_bytes);
void *dio_payload_reserve(uint64_t size_bytes);  /* likewise, but faulted in as it is used */
int dio_payload_check_size(uint64_t size_bytes); /* what they refuse at once */
void dio_payload_unmap(void *memory, uint64_t size_bytes);

/* Starts a named thread with every signal blocked. */
int dio_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);

/* An event is an eventfd, which one thread signals and another polls. */
void dio_event_signal(int event);
void dio_event_clear(int event);

/* An event that is signalled at a time of dio_now_ns. Setting it again replaces that time. */
int dio_alarm_open(void);
void dio_alarm_set(int alarm, uint64_t time_ns);

/* Both return 0 or a negative errno. Reading stops short only at the end of the file. */
int dio_write_at(int fd, const void *bytes, size_t size, uint64_t offset);
int dio_read_at(int fd, void *bytes, size_t *size, uint64_t offset);

/* Makes this node see the names that others have since made in the directory, or the directory
 * itself. NFS would otherwise repeat "no such file" for up to a minute. */
void dio_refresh_directory(const char *path);

/* Closes `*fd` unless it is negative, and makes it so. */
void dio_close(int *fd);
