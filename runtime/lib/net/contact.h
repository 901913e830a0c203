/* A contact file says where a daemon, or a group of servers, listens, and holds the secret that
 * opens it. docs/internals/formats.md has the format. */
#pragma once

#include "net/socket.h"

enum {
    DIO_SECRET_BYTES = 32,
    DIO_GROUP_MAX = 1024,
};

enum dio_role {
    DIO_ROLE_SERVER,
    DIO_ROLE_RECEIVER,
};

struct dio_credentials {
    uint64_t identity; /* public */
    uint8_t secret[DIO_SECRET_BYTES];
};

/* Zeroed, it is empty and may be freed. */
struct dio_contact {
    enum dio_role role;
    struct dio_credentials credentials;
    struct dio_address *addresses; /* in order of joining: the first that answers is the master */
    size_t address_count;
};

const char *dio_role_name(enum dio_role role);

/* These fail with -ENOENT for a file that is missing or empty, which may only mean "not yet", and
 * with -EINVAL for any other that is not a contact file of that role. */
int dio_contact_parse(const char *text, size_t size, enum dio_role role,
                      struct dio_contact *contact);
int dio_contact_read(const char *path, enum dio_role role, struct dio_contact *contact);

/* Into an empty file, for dio_contact_publish. Fails without a message. */
int dio_contact_write(int fd, const struct dio_contact *contact);

int dio_contact_add(struct dio_contact *contact, const char *address);
void dio_contact_remove(struct dio_contact *contact, size_t index);

/* The address's index, or `address_count`. */
size_t dio_contact_find(const struct dio_contact *contact, const char *address);
void dio_contact_free(struct dio_contact *contact);
