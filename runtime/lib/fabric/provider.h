/* Loading libfabric, and asking it what a provider offers. Private to this folder. */
#pragma once

#include "fabric/domains.h"
#include "fabric/quirks.h"

#include <rdma/fabric.h>

/* Hold this while listing a provider or opening an endpoint. Some providers and their libraries
 * install signal handlers then; unlocking gives the application its own back. */
void dio_provider_lock(void);
void dio_provider_unlock(void);

/* The provider's ways of reading remote memory, at the IP address `host` or, if that is "",
 * anywhere. The list is made once per process and never freed: fi_getinfo can take a third of a
 * second. */
int dio_provider_list(const char *name, const char *host, enum dio_fabric_side side,
                      struct fi_info **infos);

/* In domains.c: the entry for a place that dio_fabric_choose_place gave. */
int dio_provider_find(const char *name, const char *place, enum dio_fabric_side side,
                      struct fi_info **info);

/* Each endpoint needs its own: on TCP, those that share one take its lock and poll each other's
 * sockets, so a process with hundreds of clients grinds to a halt. */
int dio_provider_open_fabric(const struct fi_info *info, struct fid_fabric **fabric);

/* For a libfabric call that returned `status` < 0. */
int dio_provider_fail(long status, const char *call);
