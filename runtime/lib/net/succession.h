/* How a daemon takes over a contact file from an earlier one, or shares it with living ones. */
#pragma once

#include "net/contact.h"

/* Reads what an earlier daemon left at `path`, keeping its secret and those of its addresses that
 * may still be alive, or else makes a new secret. Will not take over a file of any other kind.
 * The caller holds its lock. */
struct dio_inheritance {
    struct dio_contact contact;
    struct dio_address last_address; /* empty if there was none */
    size_t answering, dead;          /* how many addresses have a daemon, and surely none */
};

int dio_contact_inherit(const char *path, enum dio_role role, struct dio_inheritance *inheritance);
