/* A server's status for operators: asking for it, and showing it. */
#pragma once

#include "core/message.h"
#include "net/contact.h"
#include "server/options.h"

#include <stdio.h>

#define STATUS_ANSWER_NS (2 * DIO_SECOND_NS)

struct answer {
    struct dio_status status;
    char destination[DIO_NAME_MAX_BYTES + 1];
    struct dio_chain_text operators, trouble;
};

/* These fail with a message. `message` is one that is answered by a status. */
int status_ask(const char *address, const struct dio_credentials *credentials,
               struct dio_message message, struct answer *answer);
int status_query(const char *address, const struct dio_credentials *credentials,
                 struct answer *answer);

/* These return the exit status. */
int status_read_contact(const char *path, struct dio_contact *contact);
int status_show(const char *contact_path, bool json);
int status_wait_ready(const char *contact_path, uint64_t servers, uint64_t timeout_ns);

/* Writes the totals as JSON, and closes `file`. Fails with a message. */
int status_write_summary(FILE *file, const struct dio_status *status);

void status_print_prometheus(FILE *out, const struct dio_status *status);
