/* A daemon's front door. It accepts connections, admits those that know the secret, and lets the
 * silent ones expire. Nothing behind it sees a byte from a stranger. */
#pragma once

#include "net/admission.h"

struct dio_gate;

/* Takes over `listener`. */
struct dio_gate *dio_gate_open(int listener, const struct dio_credentials *credentials);
void dio_gate_close(struct dio_gate *gate);

/* Call dio_gate_next when this descriptor is readable or this deadline comes. */
int dio_gate_fd(const struct dio_gate *gate);
uint64_t dio_gate_deadline_ns(const struct dio_gate *gate);

/* Returns true with an admitted connection, which is then the caller's and may already hold
 * input. */
bool dio_gate_next(struct dio_gate *gate, struct dio_channel *channel);

uint64_t dio_gate_refusals(const struct dio_gate *gate);
