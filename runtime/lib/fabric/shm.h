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
 * A target's door: a small file beside its endpoint, which it shares with its reader. It guards
 * against two faults of libfabric 1.17:
 *
 *   - Both sides take a spin lock in the target's file, so if one is killed or stopped while it
 *     holds that, the other spins without end. Only who has taken the door may call the provider,
 *     and nobody waits for a door.
 *   - A target crashes on the greeting of a reader whose file is gone by then. So a reader knocks
 *     first, and reads only once the target has mapped its file.
 */
struct dio_shm_door;

/* These take the target's address, and fail with a message. */
int dio_shm_door_create(const struct dio_fabric_address *target, struct dio_shm_door **door);
int dio_shm_door_open(const struct dio_fabric_address *target, struct dio_shm_door **door);
void dio_shm_door_close(struct dio_shm_door **door);
void dio_shm_door_remove(const struct dio_fabric_address *target);

bool dio_shm_door_try_take(struct dio_shm_door *door);
void dio_shm_door_release(struct dio_shm_door *door);

/* With the door taken: whether the target has let this reader in. */
bool dio_shm_door_knock(struct dio_shm_door *door, const struct dio_fabric_address *reader);
/* With the door taken: lets in a new reader by entering it into `peers`. Returns whether any has
 * knocked since the last call. */
bool dio_shm_door_answer(struct dio_shm_door *door, struct fid_av *peers);
