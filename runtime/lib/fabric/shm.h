/* The shm provider's endpoints are files in /dev/shm. Private to this folder. */
#pragma once

#include "core/message.h"

struct fid_av;

/* The provider takes 256 peers and crashes past them. Some are kept for clients that are leaving.
 */
enum {
    DIO_SHM_PEERS_MAX = 250,
    /* libfabric 2.x also crashes when a new peer gets the place of one that was removed. */
    DIO_SHM_INSERTIONS_MAX = 256,
};

/* An endpoint name that no process has had, or will have. */
struct dio_fabric_address dio_shm_new_address(void);

/* Removes what killed processes of ours have left. */
void dio_shm_sweep(void);

/* Fails, with a message, if /dev/shm is too full for the provider to offer itself. */
int dio_shm_check_room(void);

/* Without the peer's file, a read would hang in silence. */
int dio_shm_check_reach(const struct dio_fabric_address *address);

/*
 * A target's doorbell: a small file beside its endpoint, which it shares with its reader. It guards
 * against two faults of libfabric 1.17:
 *
 *   - Both sides take a spin lock in the target's file, so if one is killed or stopped while it
 *     holds that, the other spins without end. Only who has taken the doorbell may call the
 * provider, and nobody waits for a doorbell.
 *   - A target crashes on the greeting of a reader whose file is gone by then. So a reader knocks
 *     first, and reads only once the target has mapped its file.
 */
struct dio_shm_doorbell;

/* These take the target's address, and fail with a message. */
int dio_shm_doorbell_create(const struct dio_fabric_address *target,
                            struct dio_shm_doorbell **doorbell);
int dio_shm_doorbell_open(const struct dio_fabric_address *target,
                          struct dio_shm_doorbell **doorbell);
void dio_shm_doorbell_close(struct dio_shm_doorbell **doorbell);
void dio_shm_doorbell_remove(const struct dio_fabric_address *target);

bool dio_shm_doorbell_try_take(struct dio_shm_doorbell *doorbell);
void dio_shm_doorbell_release(struct dio_shm_doorbell *doorbell);

/* With the doorbell taken: whether the target has let this reader in. */
bool dio_shm_doorbell_ring(struct dio_shm_doorbell *doorbell,
                           const struct dio_fabric_address *reader);
/* With the doorbell taken: lets in a new reader by entering it into `peers`. Returns whether any
 * has knocked since the last call. */
bool dio_shm_doorbell_answer(struct dio_shm_doorbell *doorbell, struct fid_av *peers);
