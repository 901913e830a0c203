/* What the server and the receiver have in common as processes. Unlike the client library they may
 * exit when the system fails them: their clients will send everything again. */
#pragma once

#include "os/contact.h"

/* Raises the descriptor limit, ignores the signals that would turn an I/O error into death, and
 * returns a descriptor that becomes readable on SIGTERM or SIGINT. Call it before any thread. */
int dio_daemon_start(void);

/* Takes the signal. The next one ends the process at once. */
void dio_daemon_take_signal(int signal_fd);

/* The same for a daemon that must outlive an application, though a batch system signals them both.
 * It heeds no signal, and the descriptor becomes readable when standard input ends, which it also
 * does if the daemon's starter is killed. Exits with 2 unless that is a pipe or a socket. */
int dio_daemon_start_on_lifeline(void);

uint64_t dio_descriptor_limit(void);

/* Logs the thread's error text and exits. */
_Noreturn void dio_die(int status);

/* Returns `result`, unless it says that the system call `what` failed. */
int dio_must(int result, const char *what);

/* Zeroed. */
void *dio_must_allocate(size_t size);

/* Serialises daemons that change one contact file. Closing the result unlocks. */
int dio_contact_lock(const char *path);

/* Reads what an earlier daemon left at `path`, keeping its secret and those of its addresses that
 * may still be alive, or else makes a new secret. Will not take over a file of any other kind. */
struct dio_inheritance {
    struct dio_contact contact;
    struct dio_address last_address; /* empty if there was none */
    size_t answering, dead;          /* how many addresses have a daemon, and surely none */
};

int dio_contact_inherit(const char *path, enum dio_role role, struct dio_inheritance *inheritance);
