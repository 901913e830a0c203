/*
 * A server's place in its contact file. Servers are listed in the order of joining, and the first
 * that answers is the master. Each of the others has a small thread that reports to it, and looks
 * for the next one when it is gone.
 */
#pragma once

#include "net/contact.h"
#include "server/mailbox.h"
#include "server/status_snapshot.h"

struct membership;

/* Locks the contact file and learns who is in it. Exits with a message if a server is running there
 * and this one may not `join` it, or if `report` does not fit theirs. */
struct membership *membership_apply(const char *contact_path, bool join,
                                    const struct dio_report *report);

const struct dio_credentials *membership_credentials(const struct membership *membership);

/* Unlocks, and exits like dio_die: for a server that has applied and cannot start after all. */
_Noreturn void membership_give_up(struct membership *membership, int status);

/* Lists `address` and unlocks: from now on the server must answer. */
void membership_enter(struct membership *membership, const char *address,
                      struct status_snapshot *snapshot, struct dio_queue *main);

/* Takes the address out again. The last to go removes the file. */
void membership_resign(struct membership *membership);
void membership_free(struct membership *membership);
