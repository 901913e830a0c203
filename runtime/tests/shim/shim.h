/*
 * A libfabric.so.1 for tests. It poses as verbs, cxi, efa and opx on a node with two NICs of each,
 * moves the data through the real library's TCP, and ends the process when a caller breaks a rule
 * of the provider that it has asked for. Other providers are the real ones, made to insist on
 * FI_MR_VIRT_ADDR and FI_MR_PROV_KEY.
 *
 * It has only the calls that runtime/lib/fabric makes, and is for one endpoint per domain.
 *
 *   SHIM_LIBFABRIC  the real library
 *   SHIM_DIRECTORY  where processes leave word for each other
 */
#pragma once

#include "core/base.h"

#include <netinet/in.h>
#include <rdma/fabric.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>

enum {
    SHIM_DEVICES = 2,
    SHIM_PEERS_MAX = 1024,
};

struct pose {
    const char *name, *domain_format;
    const char *carrier; /* the real provider underneath, if not plain TCP */
    int mr_mode;
    uint64_t mode;
    size_t key_bytes, max_message_bytes;
    bool has_ip, has_wait_fd, has_signal, has_vni, pins_memory, target_must_know_reader;
};

/* What fi_getname gives on a provider without IP addresses. */
struct shim_address {

    uint16_t device, vni;
    struct sockaddr_in carrier;
};

struct shim_fabric {
    struct fid_fabric public;
    const struct pose *pose;
    struct fid_fabric *real;
};

struct shim_domain {
    struct fid_domain public;
    const struct pose *pose;
    struct fid_domain *real;
    struct fi_info *real_info;
    bool thread_safe;
    struct shim_address own;
    struct shim_address peers[SHIM_PEERS_MAX];
    unsigned regions, bound_regions;
    bool has_refused_a_key;
};

struct shim_region {
    struct fid_mr public;
    struct shim_domain *domain;
    struct fid_mr *real;
    const char *start;
    size_t size;
    uint64_t access, requested_key;
    bool bound;
};

struct shim_endpoint {
    struct fid_ep public;
    struct shim_domain *domain;
    struct fid_ep *real;
    bool enabled;
};

struct shim_queue {
    struct fid_cq public;
    struct shim_domain *domain;
    struct fid_cq *real;
};

struct shim_peers {
    struct fid_av public;
    struct shim_domain *domain;
    struct fid_av *real;
};

/* Ends the process unless the rule is `kept`. */
void shim_require(bool kept, const char *rule);
void *shim_allocate(size_t size);

/* regions.c */
extern struct fi_ops_mr shim_region_calls;

/* endpoints.c */
extern struct fi_ops_domain shim_domain_calls;
