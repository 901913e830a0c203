/* dartio-server's command line. */
#pragma once

#include "fabric/domains.h"
#include "net/link_options.h"
#include "net/socket.h"
#include "pipeline/pipeline.h"
#include "store/store.h"

enum {
    REMOTE_GLOBS_MAX = 64,
    MAX_CLIENTS_DEFAULT = 16384,
};

#define UNCHANGED UINT64_MAX

/* What --set asks of running servers. */
struct setting_changes {
    bool any;
    uint64_t max_pulls, phase_aware, max_defer_ns; /* or UNCHANGED */
    const char *operators;                         /* or NULL */
};

struct server_options {
    const char *contact_path;

    /* Asking a running server, instead of being one. */
    bool status, json, check, pair;
    uint64_t wait_ready, timeout_ns;
    struct setting_changes changes;

    struct dio_store_config store;
    bool discard;
    const char *receiver_contact_path;
    struct dio_link_options link;
    const char *remote_globs[REMOTE_GLOBS_MAX];
    size_t remote_glob_count;
    struct dio_chain_text operators;

    struct dio_endpoint_name listen, metrics; /* no metrics if the port is 0 */
    const char *provider;
    bool is_local; /* that provider is not libfabric's */
    struct dio_fabric_wish wish;
    uint64_t buffers, block_bytes, policy, max_clients, uplink_bytes_per_s;
    struct dio_throttle throttle;
    bool join, lifeline;
    const char *order_path;
    const char *timeline_path, *summary_path;
    uint64_t timeline_interval_ns;
};

/* Exits with 2 on bad arguments. */
void server_options_parse(int argc, char **argv, struct server_options *options);

/* How many clients such a server can take, and how many its ulimit -n alone would allow. */
uint32_t server_capacity(const struct server_options *options);
uint64_t server_clients_by_descriptors(void);

/* Whether it can serve intercepted programs. */
static inline bool server_has_cache(const struct server_options *options)
{
    return options->is_local && options->store.directory && !options->join;
}

/* What its operators must suit. */
struct dio_placement server_placement(const struct server_options *options, bool from_peer);

/* Where its endpoint goes. Fails with a message. */
int server_choose_place(const struct server_options *options, struct dio_address *place);

/* check.c: --check. Returns the exit status. */
int server_check(const struct server_options *options);
