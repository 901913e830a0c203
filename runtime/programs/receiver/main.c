/* dartio-receiver: the far end of servers' uplinks. This thread admits them and keeps their
 * heartbeats going; each link's own threads hand its blocks to the store. */
#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/options.h"
#include "base/system.h"
#include "check/check.h"
#include "common/store_options.h"
#include "net/acceptor.h"
#include "net/contact_lock.h"
#include "net/succession.h"
#include "receiver/link.h"

#include <errno.h>
#include <poll.h>

#define HEARTBEAT_NS (200 * DIO_MILLISECOND_NS)

/* How long a killed predecessor may take to let go of its port. */
#define PORT_PATIENCE_NS (2 * DIO_SECOND_NS)

/* How long a drain waits for a server that does nothing, without and with streams. */
#define IDLE_LINK_GRACE_NS (5 * DIO_SECOND_NS)
#define BUSY_LINK_GRACE_NS (60 * DIO_SECOND_NS)

/* With fewer descriptors than these servers take, too few are left for files. */
enum {
    LINKS_WANTED = 32
};

struct options {
    const char *contact_path;
    struct dio_store_config store;
    struct dio_chain_text operators;
    struct dio_endpoint_name listen;
    struct dio_link_options link;
    bool discard, check, pair;
    uint64_t timeout_ns;
};

struct receiver {
    struct dio_store *store;
    struct payloads *payloads;
    struct dio_decode_stage_rules rules;
    struct dio_acceptor *acceptor; /* NULL once draining */
    struct dio_list links;
    int signal_fd, finished_event;
    uint64_t heartbeat_ns, drain_started_ns;
    bool cut_streams_short;
};

static struct options parse_options(int argc, char **argv)
{
    struct options options = {.store = STORE_DEFAULTS, .link = DIO_LINK_DEFAULTS};
    const char *listen = "127.0.0.1";
    const struct dio_option table[] = {
        {"contact", "FILE", "where servers find this receiver", .text = &options.contact_path},
        STORE_OPTIONS(&options.store),
        {"discard", NULL, "verify blocks and store nothing", .flag = &options.discard},
        {"listen", "HOST[:PORT]", "an address, an interface, or %h for this host (127.0.0.1)",
         .text = &listen},
        DIO_LINK_OPTIONS(&options.link),
        {"operator", "NAME[:KEY=VALUE,...]", "run it after the servers' (repeatable, in order)",
         .each = dio_chain_text_add, .context = &options.operators},
        {"check", NULL, "check this node, and try a transfer with the receiver in FILE",
         .flag = &options.check},
        {"pair", NULL, CHECK_PAIR_HELP, .flag = &options.pair},
        {"timeout", "DURATION", "for that transfer (10s), or for --pair (60s)",
         .number = &options.timeout_ns, DIO_QUANTITY_NANOSECONDS, DIO_TIMEOUT_MIN_NS,
         DIO_TIMEOUT_MAX_NS},
        {NULL},
    };
    dio_parse_command_line(argc, argv,
                           "usage: dartio-receiver --contact FILE (--dir DIR | --discard) [...]\n"
                           "       dartio-receiver --check [--pair] [--contact FILE] [...]\n\n"
                           "Verifies, stores and commits the streams that servers send it.",
                           table);
    if (!options.contact_path && !options.check)
        dio_exit_usage("--contact FILE is required; see --help");
    if (options.timeout_ns && !options.check)
        dio_exit_usage("--timeout needs --check; clients take DARTIO_TIMEOUT");
    check_validate_pair(options.pair, options.check, options.store.directory);
    if (!options.timeout_ns)
        options.timeout_ns = options.pair ? CHECK_PAIR_TIMEOUT_NS : CHECK_TIMEOUT_NS;
    if (options.store.directory ? options.discard : !options.discard && !options.check)
        dio_exit_usage("give either --dir DIR or --discard");
    store_options_validate(&options.store, "");
    if (dio_split_address(listen, &options.listen) != 0)
        dio_exit_usage("--listen: %s", dio_error_text());
    dio_link_options_validate(&options.link);
    return options;
}

/* The contact file may have been copied to another site, so a restart keeps the port too. */
static int listen_as_before(const struct options *options, const struct dio_address *before,
                            struct dio_address *address)
{
    struct dio_endpoint_name name = options->listen, earlier;
    bool inherits = !name.has_port && dio_split_address(before->text, &earlier) == 0;
    if (inherits)
        name.port = earlier.port;
    uint64_t deadline_ns = dio_now_ns() + PORT_PATIENCE_NS;
    int listener;
    while ((listener = dio_listen(&name, address)) == -EADDRINUSE && dio_now_ns() < deadline_ns)
        dio_sleep_until(dio_now_ns() + PORT_PATIENCE_NS / 100);
    if (listener < 0 && inherits)
        dio_fail(listener, "%s; that is the port in %s, and --listen %s:0 takes a new one",
                 dio_error_text(), options->contact_path, name.host);
    return listener;
}

/* Returns the listener. */
static int take_over_contact(const struct options *options, struct dio_contact_lock *lock,
                             struct dio_inheritance *found)
{
    int error = dio_contact_inherit(options->contact_path, DIO_ROLE_RECEIVER, found);
    if (error)
        return error;
    if (found->answering > 0)
        return dio_fail(-EEXIST, "a receiver is running at %s", options->contact_path);
    struct dio_address address;
    int listener = listen_as_before(options, &found->last_address, &address);
    if (listener < 0)
        return listener;
    dio_set_socket_buffers(listener, options->link.socket_buffer_bytes); /* streams inherit them */
    found->contact.address_count = 0;
    error = dio_contact_add(&found->contact, address.text);
    error = error ? error : dio_contact_publish(lock, &found->contact);
    return error ? error : listener;
}

static struct dio_acceptor *start_listening(const struct options *options)
{
    struct dio_contact_lock *lock;
    if (dio_contact_lock(options->contact_path, &lock) != 0)
        dio_die(2);
    struct dio_inheritance found;
    int listener = take_over_contact(options, lock, &found);
    dio_contact_unlock(lock);
    if (listener < 0)
        dio_die(2);
    struct dio_acceptor *acceptor =
        dio_acceptor_open(listener, &found.contact.credentials, &options->link);
    dio_contact_free(&found.contact);
    return acceptor;
}

/* Each server finishes the streams that are closed, and then hangs up. */
static void start_draining(struct receiver *receiver)
{
    dio_daemon_take_signal(receiver->signal_fd);
    dio_acceptor_close(receiver->acceptor);
    receiver->acceptor = NULL;
    receiver->drain_started_ns = dio_now_ns();
    dio_store_count_failures(receiver->store);
    dio_list_each (link, &receiver->links, struct link, in_receiver)
        dio_striped_receiver_reply(link->striped,
                                   &(struct dio_message){DIO_LEAVE, .leave.closing = true});
}

static void cut_if_lagging(struct receiver *receiver, struct link *link)
{
    bool busy = dio_store_has_streams(receiver->store, &link->store_link);
    uint64_t since_ns = dio_max(link->active_ns, receiver->drain_started_ns);
    if (dio_now_ns() - since_ns >= (busy ? BUSY_LINK_GRACE_NS : IDLE_LINK_GRACE_NS))
        dio_striped_receiver_cut(link->striped);
}

static void tend_links(struct receiver *receiver)
{
    bool beat = dio_now_ns() >= receiver->heartbeat_ns;
    if (beat)
        receiver->heartbeat_ns = dio_now_ns() + HEARTBEAT_NS;
    dio_event_clear(receiver->finished_event);
    dio_list_each (link, &receiver->links, struct link, in_receiver) {
        if (link->finished) {
            receiver->cut_streams_short |= link->left_streams && !receiver->acceptor;
            link_join(link);
        } else if (beat) {
            link_send_heartbeat(link);
            if (!receiver->acceptor)
                cut_if_lagging(receiver, link);
        }
    }
}

static void take_turn(struct receiver *receiver)
{
    struct dio_acceptor *acceptor = receiver->acceptor;
    struct pollfd watched[] = {{acceptor ? receiver->signal_fd : -1, POLLIN},
                               {acceptor ? dio_acceptor_fd(acceptor) : -1, POLLIN},
                               {receiver->finished_event, POLLIN}};
    dio_poll_until(watched, DIO_COUNT(watched),
                   dio_min(dio_list_empty(&receiver->links) ? DIO_NEVER : receiver->heartbeat_ns,
                           acceptor ? dio_acceptor_deadline_ns(acceptor) : DIO_NEVER));
    for (struct dio_striped_receiver *striped;
         acceptor && (striped = dio_acceptor_next_link(acceptor));) {
        struct link *link = link_start(receiver->store, receiver->payloads, receiver->rules,
                                       striped, receiver->finished_event);
        dio_list_move_to_end(&receiver->links, &link->in_receiver);
    }
    if (watched[0].revents)
        start_draining(receiver);
    tend_links(receiver);
}

static struct dio_pipeline *load_operators(const struct options *options)
{
    struct dio_pipeline *pipeline;
    if (dio_pipeline_load(options->operators.text,
                          (struct dio_placement){.has_files = !options->discard}, &pipeline) != 0)
        dio_die(2);
    return pipeline;
}

/* Given a destination, this checks the receiver that the same arguments would start. Given only a
 * contact file, it checks the way from this node to the receiver there. */
static int run_check(const struct options *options)
{
    dio_pipeline_release(load_operators(options));
    struct check check = check_begin(options->timeout_ns, options->pair);
    bool as_sender = options->contact_path && !options->store.directory && !options->discard;
    check_providers(&check, false);
    check_descriptors(&check, "servers", dio_descriptor_limit() / 2, LINKS_WANTED);
    check_memory(&check, false);
    if (!as_sender)
        check_listen(&check, &options->listen);
    check_directories(&check, options->store.directory, as_sender ? NULL : options->contact_path);
    if (options->contact_path)
        check_receiver(&check, options->contact_path, &options->link, as_sender);
    return check_end(&check);
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    if (options.check)
        return run_check(&options);
    struct receiver receiver = {.signal_fd = dio_daemon_start(),
                                .finished_event = dio_must_open_event()};
    dio_list_init(&receiver.links);
    struct dio_pipeline *own = load_operators(&options);
    receiver.rules =
        (struct dio_decode_stage_rules){own, .from_peer = true, .has_files = !options.discard};
    receiver.store = dio_store_open(&options.store);
    if (!receiver.store)
        dio_die(2);
    receiver.payloads = payloads_create();
    receiver.acceptor = start_listening(&options);
    while (receiver.acceptor || !dio_list_empty(&receiver.links))
        take_turn(&receiver);
    dio_pipeline_release(own);
    payloads_destroy(receiver.payloads);

    if (dio_store_close(receiver.store) == 0 && !receiver.cut_streams_short)
        return 0;
    dio_log("some streams could not be finished");
    return 1;
}
