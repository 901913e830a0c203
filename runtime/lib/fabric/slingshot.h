/*
 * Slingshot's virtual networks. Private to this folder.
 *
 * Endpoints hear each other only within one VNI. A launcher lists the step's own VNI first in
 * SLINGSHOT_VNIS and the whole job's second. The cxi provider takes the first, but servers and
 * clients are different steps, so they ask for the second.
 */
#pragma once

#include "core/message.h"

#include <rdma/fabric.h>

/* Gives `info` the job's VNI, if the launcher has named any. Returns false for a device that the
 * launcher has not let this process use. */
bool dio_slingshot_authorize(struct fi_info *info);

/* 0 if the choice is left to the provider. */
uint16_t dio_slingshot_vni(const struct fi_info *info);

/* A read across VNIs is lost in silence, and the provider's address does not tell. So the VNI
 * travels behind it, where the provider does not look. */
void dio_slingshot_append_vni(const struct fi_info *info, struct dio_fabric_address *address);
int dio_slingshot_check_reach(const struct dio_fabric_address *server,
                              const struct dio_fabric_address *client);
