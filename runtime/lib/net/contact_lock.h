/*
 * Serialises the daemons that change one contact file, on any nodes, without file locks and without
 * comparing clocks.
 *
 * The lock is the directory FILE.lock, while it holds one file: its holder's draft of FILE, under a
 * random name. A daemon takes it by renaming a directory of its own to that name, which the file
 * system refuses while another's draft is there. The holder keeps touching its draft, and whoever
 * has watched a draft stand still removes it. Publishing renames the draft, so a holder that was
 * only stopped cannot overwrite what its successor wrote.
 */
#pragma once

#include "net/contact.h"

struct dio_contact_lock;

/* Waits for its turn. `path` must outlive the lock. */
int dio_contact_lock(const char *path, struct dio_contact_lock **lock);

/* Replaces the file atomically, with mode 0600, or removes it if `contact` has no address. That
 * ends the turn, so only unlocking may follow. */
int dio_contact_publish(struct dio_contact_lock *lock, const struct dio_contact *contact);

/* Takes NULL too. A daemon that exits without it makes the next one wait for some seconds. */
void dio_contact_unlock(struct dio_contact_lock *lock);
