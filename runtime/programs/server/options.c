#include "server/options.h"

#include "base/daemon.h"
#include "base/error.h"
#include "base/launcher.h"
#include "base/options.h"
#include "base/system.h"
#include "check/check.h"
#include "common/store_options.h"
#include "core/scheduler.h"
#include "net/contact.h"
#include "net/unix_socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static const char usage[] =
    "usage: dartio-server --contact FILE (--dir DIR | --discard | --to RECEIVER_CONTACT) [...]\n"
    "       dartio-server --contact FILE (--status [--json] | --wait-ready N | --set "
    "KEY=VALUE...)\n"
    "       dartio-server --check [--pair] [--contact FILE] [...]\n\n"
    "Pulls streams out of clients' memory and passes them to a directory or a receiver.";

static int add_remote_glob(void *context, const char *glob)
{
    struct server_options *options = context;
    if (options->remote_glob_count == REMOTE_GLOBS_MAX)
        return dio_fail(-EINVAL, "--remote may be given at most %d times", REMOTE_GLOBS_MAX);
    options->remote_globs[options->remote_glob_count++] = glob;
    return 0;
}

static int change_operators(struct setting_changes *changes, const char *chain)
{
    if (changes->operators)
        return dio_fail(-EINVAL, "--set: give operators once, with ';' between them");
    if (dio_chain_text_add(&(struct dio_chain_text){""}, chain) != 0)
        return dio_fail(-EINVAL, "--set: %s", dio_error_text());
    changes->operators = strcasecmp(chain, "none") == 0 ? "" : chain;
    changes->any = true;
    return 0;
}

static int add_change(void *context, const char *assignment)
{
    struct setting_changes *changes = context;
    const char *const chain_key = "operators=";
    if (strncmp(assignment, chain_key, strlen(chain_key)) == 0)
        return change_operators(changes, assignment + strlen(chain_key));
    const struct dio_option keys[] = {
        {"max-pulls", .number = &changes->max_pulls, DIO_QUANTITY_COUNT, 1, DIO_BUFFERS_MAX},
        {"phase-aware", .number = &changes->phase_aware,
         .choices = (const char *[]){"off", "on", "false", "true", NULL}},
        {"max-defer", .number = &changes->max_defer_ns, DIO_QUANTITY_NANOSECONDS, 0,
         DIO_TIMEOUT_MAX_NS},
        {"operators", .text = &changes->operators},
        {NULL},
    };
    char name[64];
    size_t name_length = strcspn(assignment, "=");
    snprintf(name, sizeof name, "%.*s", (int)name_length, assignment);
    const struct dio_option *key = dio_option_find(keys, name);
    if (!key ||
        dio_option_set(key, name, assignment + name_length + (assignment[name_length] == '=')) != 0)
        return dio_fail(-EINVAL, "--set: %s", dio_error_text());
    changes->any = true;
    return 0;
}

static void validate_destination(const struct server_options *options)
{
    bool local = options->store.directory || options->discard;
    bool remote = options->receiver_contact_path != NULL;
    if (options->store.directory && options->discard)
        dio_exit_usage("--dir and --discard exclude each other");
    if (!local && !remote && !options->check)
        dio_exit_usage("give a destination: --dir DIR, --to RECEIVER_CONTACT or --discard");
    if (local && remote && options->remote_glob_count == 0)
        dio_exit_usage(
            "with two destinations, --remote GLOB must say which names go to the receiver");
    if (options->remote_glob_count > 0 && !(local && remote))
        dio_exit_usage("--remote chooses between two destinations: give both --dir and --to");
    const struct dio_link_options *link = &options->link;
    if (!remote && (link->tls || link->plaintext || link->streams > 1 ||
                    link->stream_timeout_ns != DIO_LINK_DEFAULTS.stream_timeout_ns ||
                    link->socket_buffer_bytes || link->routing.map_path))
        dio_exit_usage("--routes, --tls, --plaintext, --streams, --stream-timeout and "
                       "--socket-buffer need --to: they are for the link to a receiver");
    if (remote && options->contact_path &&
        strcmp(options->contact_path, options->receiver_contact_path) == 0)
        dio_exit_usage("--to names the receiver's contact file, and --contact needs another");
    store_options_validate(&options->store, "; for remote files, give them to the receiver");
}

static void validate(struct server_options *options, const char *listen, const char *metrics)
{
    if (!options->contact_path && !options->check)
        dio_exit_usage("--contact FILE is required; see --help");
    if (options->timeout_ns && !options->check && !options->wait_ready)
        dio_exit_usage("--timeout needs --wait-ready or --check; clients take DARTIO_TIMEOUT");
    check_validate_pair(options->pair, options->check, options->store.directory);
    if (!options->timeout_ns && options->pair)
        options->timeout_ns = CHECK_PAIR_TIMEOUT_NS;
    if (!options->timeout_ns)
        options->timeout_ns = options->check ? CHECK_TIMEOUT_NS : 60 * DIO_SECOND_NS;
    options->status |= options->json;
    bool asks = options->status || options->wait_ready || options->changes.any;
    if (asks && options->check)
        dio_exit_usage("--check does not go with --status, --json, --wait-ready or --set");
    if (asks && options->operators.text[0])
        dio_exit_usage("--operator is for starting a server; --set operators=... changes one");
    if (asks && (options->store.directory || options->discard || options->receiver_contact_path))
        dio_exit_usage("--status, --json, --wait-ready and --set are for running servers, and take "
                       "no destination; start the server with a command of its own");
    if (asks)
        return;
    validate_destination(options);
    if (options->is_local && (options->wish.interface || options->wish.domain))
        dio_exit_usage("--provider local uses no network, so leave out --interface and --domain");
    if (options->order_path && !server_has_cache(options))
        dio_exit_usage("--order-with needs --provider local and --dir, and excludes --join");
    dio_link_options_validate(&options->link);
    if (dio_split_address(listen, &options->listen) != 0)
        dio_exit_usage("--listen: %s", dio_error_text());
    if (metrics && (dio_split_address(metrics, &options->metrics) != 0 || !options->metrics.port))
        dio_exit_usage("--metrics: '%s' is not HOST:PORT, like 127.0.0.1:9464", metrics);
}

/* One command line then serves every node. */
static void expand_paths(struct server_options *options)
{
    const char **paths[] = {&options->contact_path, &options->timeline_path,
                            &options->summary_path};
    static char expanded[DIO_COUNT(paths)][PATH_MAX];
    for (size_t i = 0; i < DIO_COUNT(paths); i++) {
        if (!*paths[i])
            continue;
        if (dio_launcher_expand_path(*paths[i], expanded[i]) != 0)
            dio_die(2);
        *paths[i] = expanded[i];
    }
}

static struct server_options defaults(void)
{
    return (struct server_options){
        .store = STORE_DEFAULTS,
        .link = DIO_LINK_DEFAULTS,
        .provider = "tcp",
        .buffers = 64,
        .block_bytes = DIO_MIB,
        .policy = DIO_POLICY_PRIORITY,
        .changes = {false, UNCHANGED, UNCHANGED, UNCHANGED},
        .throttle.max_defer_ns = 10 * DIO_SECOND_NS,
        .max_clients = MAX_CLIENTS_DEFAULT,
        .timeline_interval_ns = 100 * DIO_MILLISECOND_NS,
    };
}

void server_options_parse(int argc, char **argv, struct server_options *o)
{
    *o = defaults();
    uint64_t max_pulls = 16;
    const char *listen = "127.0.0.1", *metrics = NULL;
    const char *policies[DIO_POLICY_COUNT + 1] = {NULL};
    for (enum dio_policy policy = 0; policy < DIO_POLICY_COUNT; policy++)
        policies[policy] = dio_policy_name(policy);
    // clang-format off
    const struct dio_option table[] = {
        {"contact", "FILE", "where clients find this server", .text = &o->contact_path},
        STORE_OPTIONS(&o->store),
        {"discard", NULL, "verify blocks and store nothing", .flag = &o->discard},
        {"to", "RECEIVER_CONTACT", "send files to a receiver", .text = &o->receiver_contact_path},
        {"remote", "GLOB", "with --dir and --to: these names go to the receiver (repeatable)",
         .each = add_remote_glob, .context = o},
        DIO_SENDER_OPTIONS(&o->link),
        {"operator", "NAME[:KEY=VALUE,...]", "work on the data in transit (repeatable, in order)",
         .each = dio_chain_text_add, .context = &o->operators},
        {"listen", "HOST[:PORT]", "an address, an interface, or %h for this host (127.0.0.1)",
         .text = &listen},
        {"provider", "NAME", "local, or libfabric's tcp, shm, verbs, cxi, efa or opx (tcp)",
         .text = &o->provider},
        {"interface", "GLOB", "pull through this interface, like ib0 (that of --listen)",
         .text = &o->wish.interface},
        {"domain", "GLOB", "pull through this libfabric domain, like mlx5_0 or cxi1",
         .text = &o->wish.domain},
        {"buffers", "N", "buffers in the pool (64)",
         .number = &o->buffers, DIO_QUANTITY_COUNT, 1, DIO_BUFFERS_MAX},
        {"buffer-size", "SIZE", "the size of each, and so of a block (1MiB)",
         .number = &o->block_bytes, DIO_QUANTITY_BYTES, DIO_BLOCK_MIN_BYTES, DIO_BLOCK_MAX_BYTES},
        {"scheduler", "NAME", "fifo, round-robin or priority (priority)",
         .number = &o->policy, .choices = policies},
        {"max-pulls", "N", "pulls in flight at most (16)",
         .number = &max_pulls, DIO_QUANTITY_COUNT, 1, DIO_BUFFERS_MAX},
        {"phase-aware", NULL, "start no pull from a client that is communicating",
         .flag = &o->throttle.phase_aware},
        {"max-defer", "DURATION", "the longest that this puts a request off (10s)",
         .number = &o->throttle.max_defer_ns, DIO_QUANTITY_NANOSECONDS, 0, DIO_TIMEOUT_MAX_NS},
        {"max-clients", "N", "refuse clients past this many (16384)",
         .number = &o->max_clients, DIO_QUANTITY_COUNT, 1, 1 << 20},
        {"uplink", "RATE", "cap the outgoing rate, like 5Gbps",
         .number = &o->uplink_bytes_per_s, DIO_QUANTITY_BYTES_PER_S, 1, 1024 * 1024 * DIO_GIB},
        {"join", NULL, "join the group that FILE names, or start it", .flag = &o->join},
        {"order-with", "FILE", "keep intercepted writes in order with all servers that name FILE",
         .text = &o->order_path},
        {"lifeline", NULL, "heed no signal, and drain when standard input ends",
         .flag = &o->lifeline},
        {"metrics", "HOST:PORT", "serve Prometheus metrics there (off)", .text = &metrics},
        {"timeline", "FILE", "write the queues and totals over time, as CSV",
         .text = &o->timeline_path},
        {"timeline-interval", "DURATION", "the time between its rows (100ms)",
         .number = &o->timeline_interval_ns, DIO_QUANTITY_NANOSECONDS, DIO_MILLISECOND_NS,
         DIO_TIMEOUT_MAX_NS},
        {"summary", "FILE", "write the totals there after the drain, as JSON",
         .text = &o->summary_path},
        {"check", NULL, "check this node, and try a transfer with the servers in FILE",
         .flag = &o->check},
        {"pair", NULL, CHECK_PAIR_HELP, .flag = &o->pair},
        {"status", NULL, "print the state of the running servers", .flag = &o->status},
        {"json", NULL, "print it as JSON", .flag = &o->json},
        {"set", "KEY=VALUE", "change max-pulls, phase-aware (on, off), max-defer or operators",
         .each = add_change, .context = &o->changes},
        {"wait-ready", "N", "return when N servers answer",
         .number = &o->wait_ready, DIO_QUANTITY_COUNT, 1, DIO_GROUP_MAX},
        {"timeout", "DURATION", "for --wait-ready and --pair (60s), or each transfer of --check (10s)",
         .number = &o->timeout_ns, DIO_QUANTITY_NANOSECONDS, DIO_TIMEOUT_MIN_NS, DIO_TIMEOUT_MAX_NS},
        {NULL},
    };
    // clang-format on
    dio_parse_command_line(argc, argv, usage, table);
    o->throttle.max_pulls = (uint32_t)max_pulls;
    o->is_local = strcasecmp(o->provider, DIO_LOCAL_PROVIDER) == 0;
    if (o->is_local)
        o->provider = DIO_LOCAL_PROVIDER;
    validate(o, listen, metrics);
    expand_paths(o);
}

/* A client takes two descriptors. A quarter of them are kept for files. */
uint64_t server_clients_by_descriptors(void)
{
    uint64_t usable = dio_descriptor_limit() / 4 * 3;
    return (usable - dio_min(usable, 64)) / 2;
}

uint32_t server_capacity(const struct server_options *options)
{
    return (uint32_t)dio_min(dio_min(options->max_clients, server_clients_by_descriptors()),
                             dio_fabric_peers_max(options->provider));
}

struct dio_placement server_placement(const struct server_options *options, bool from_peer)
{
    return (struct dio_placement){.names_only = from_peer,
                                  .sends = true,
                                  .has_files = !options->discard || options->receiver_contact_path};
}

/* The host that clients are told of is found by listening there for a moment, so that the slow
 * opening of the endpoint is not done with the contact file locked. */
int server_choose_place(const struct server_options *options, struct dio_address *place)
{
    struct dio_endpoint_name name = options->listen;
    struct dio_address advertised;
    name.port = 0;
    int probe = dio_listen(&name, &advertised);
    if (probe < 0)
        return probe;
    dio_close(&probe);
    dio_split_address(advertised.text, &name);
    int error = dio_fabric_choose_place(options->provider, options->wish, name.host,
                                        DIO_FABRIC_READER, place);
    return error
               ? error
               : dio_fabric_check_block_size(options->provider, place->text, options->block_bytes);
}
