/* Memory that a client shares with a server on its node: a memfd whose size is sealed, so that
 * neither can make the other fault. Functions return a negative errno with a message. */
#pragma once

#include "core/base.h"

#define DIO_HUGE_PAGE_BYTES (2 * DIO_MIB)

struct dio_shared_memory {
    uint8_t *bytes; /* on a huge page's boundary, between guard pages, and kept from fork() */
    uint64_t size_bytes;
};

/* Returns the descriptor to pass on. No page is allocated yet. */
int dio_shared_memory_create(uint64_t size_bytes, struct dio_shared_memory *memory);

/* Refuses any descriptor but such a one. */
int dio_shared_memory_accept(int fd, struct dio_shared_memory *memory);

/* Marks it as this process's until that closes `fd`, ends or execs. No child inherits the mark. */
int dio_shared_memory_own(int fd);
bool dio_shared_memory_has_owner(int fd); /* other than this process */

void dio_shared_memory_unmap(struct dio_shared_memory *memory);

/* Allocates up to a huge page's worth, as one page if it can. Others may be using those bytes. */
void dio_shared_memory_fault_in(uint8_t *bytes, uint64_t size_bytes);
