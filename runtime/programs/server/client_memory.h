/* A local client's memory, as the server maps it. The client may change it at any moment, so its
 * bytes count only once they have passed a checksum after their last use. */
#pragma once

#include "base/shared_memory.h"
#include "core/server.h"

struct client_memory;

/* Takes `fd` over. Gives NULL, with a message, if that is not memory which is safe to map. */
struct client_memory *client_memory_map(int fd);

/* It stays mapped until each holder has let go, on any thread. Both take NULL. */
struct client_memory *client_memory_hold(struct client_memory *memory);
void client_memory_release(struct client_memory *memory);

/* Whether the client has died, or let go of it. */
bool client_memory_is_orphaned(const struct client_memory *memory);

/* NULL if the range is not within it. */
uint8_t *client_memory_at(const struct client_memory *memory, uint64_t start, uint64_t length);

/* For Main, which notes what it uses. Mapped pages count as the server's when the kernel looks for
 * a process to kill for memory, so between files they are let go. */
void client_memory_note_use(struct client_memory *memory, uint64_t length);
void client_memory_trim(struct client_memory *memory);

/* Returns false if the intent log is not within it. */
bool client_memory_bequest(const struct client_memory *memory, const struct dio_share *share,
                           struct dio_bequest *bequest);
