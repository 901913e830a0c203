/* The servers of one job, with --order-with FILE. The first to make that contact file runs the
 * sequencer, and the others connect to it. */
#include "server/cache_private.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "net/admission.h"
#include "net/tcp_tuning.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define JOIN_NS (60 * DIO_SECOND_NS)
#define FAREWELL_NS (5 * DIO_SECOND_NS)
#define LINGER_NS (100 * DIO_MILLISECOND_NS)
#define SILENCE_BEFORE_PROBE_S 10

/* The other end of a connection: a node, or the sequencer. */
struct peer {
    struct watched watched;
    struct dio_list in_peers, in_unflushed;
    struct dio_sequencer_node *node; /* NULL for the sequencer */
    bool is_lost, awaits_room;
    struct dio_channel channel;
};

struct peers {
    struct dio_list all, unflushed;
    struct dio_acceptor *acceptor; /* where the sequencer is */
    struct watched on_acceptor;
};

/* It is dropped at the next flush, for epoll may already have reported it. */
static void mark_lost(struct peers *peers, struct peer *peer)
{
    peer->is_lost = true;
    dio_list_enqueue(&peers->unflushed, &peer->in_unflushed);
}

static void hear_peer(struct cache *cache, struct watched *watched)
{
    struct peer *peer = DIO_CONTAINER(watched, struct peer, watched);
    struct dio_message message;
    int error = 0;
    while (!error && !(error = dio_channel_receive(&peer->channel, &message))) {
        if (message.type != DIO_CACHE)
            error = -EPROTO;
        else if (peer->node)
            error = dio_sequencer_receive(cache->sequencer, peer->node, &message.cache);
        else
            cache_hear_sequencer(cache, &message.cache);
    }
    if (error != -EAGAIN)
        mark_lost(cache->peers, peer);
    else if (peer->awaits_room)
        dio_list_enqueue(&cache->peers->unflushed, &peer->in_unflushed);
}

static struct peer *add_peer(struct cache *cache, const struct dio_channel *channel)
{
    struct peer *peer = dio_must_allocate(sizeof *peer);
    *peer = (struct peer){{hear_peer}, .channel = *channel};
    dio_list_init(&peer->in_peers);
    dio_list_init(&peer->in_unflushed);
    dio_list_move_to_end(&cache->peers->all, &peer->in_peers);
    int socket = channel->socket, silence_s = SILENCE_BEFORE_PROBE_S;
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPIDLE, &silence_s, sizeof silence_s);
    setsockopt(socket, IPPROTO_TCP, TCP_KEEPINTVL, &silence_s, sizeof silence_s);
    dio_expect_acknowledgements(socket);
    cache_watch(cache, socket, EPOLLIN, &peer->watched);
    return peer;
}

static void admit(struct cache *cache, struct watched *unused)
{
    (void)unused;
    for (struct dio_channel channel; dio_acceptor_next(cache->peers->acceptor, &channel);) {
        struct peer *peer = add_peer(cache, &channel);
        peer->node = dio_sequencer_add_node(cache->sequencer, peer);
        dio_must(peer->node ? 0 : -1, "cannot add a node");
    }
}

uint64_t peers_keep_time(struct cache *cache)
{
    struct peers *peers = cache->peers;
    if (!peers->acceptor) { /* the first mode may have come with the admission */
        dio_list_each (peer, &peers->all, struct peer, in_peers) {
            if (peer->channel.input_start < peer->channel.input_end)
                hear_peer(cache, &peer->watched);
        }
        return DIO_NEVER;
    }
    if (dio_now_ns() >= dio_acceptor_deadline_ns(peers->acceptor))
        admit(cache, NULL);
    return dio_acceptor_deadline_ns(peers->acceptor);
}

void peers_send(struct cache *cache, void *node, const struct dio_cache_message *message)
{
    struct peers *peers = cache->peers;
    struct peer *peer = node ? node : dio_list_first(&peers->all, struct peer, in_peers);
    if (dio_channel_queue(&peer->channel, &(struct dio_message){DIO_CACHE, .cache = *message}) != 0)
        peer->is_lost = true;
    dio_list_enqueue(&peers->unflushed, &peer->in_unflushed);
}

static void free_peer(struct peer *peer)
{
    dio_list_remove(&peer->in_peers);
    dio_list_remove(&peer->in_unflushed);
    dio_channel_close(&peer->channel);
    free(peer);
}

static void drop(struct cache *cache, struct peer *peer)
{
    if (peer->node && !cache->is_over)
        dio_log("a server of the job has gone, so no more changes are taken");
    if (peer->node)
        dio_sequencer_node_lost(cache->sequencer, peer->node);
    else
        cache_lose_sequencer(cache);
    free_peer(peer);
}

bool peers_flush(struct cache *cache)
{
    bool has_lost = false;
    dio_list_each (peer, &cache->peers->unflushed, struct peer, in_unflushed) {
        dio_list_remove(&peer->in_unflushed);
        int error = peer->is_lost ? -ECONNRESET : dio_channel_flush(&peer->channel);
        if (error && error != -EAGAIN) {
            drop(cache, peer);
            has_lost = true;
        } else if (peer->awaits_room != (error != 0)) {
            peer->awaits_room = error != 0;
            cache_watch(cache, peer->channel.socket, error ? EPOLLIN | EPOLLOUT : EPOLLIN,
                        &peer->watched);
        }
    }
    return has_lost;
}

/* link() lets exactly one succeed, on any file system. The others get -EEXIST. */
static int publish(const char *path, const struct dio_contact *contact)
{
    char draft[PATH_MAX + sizeof ".XXXXXX"];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int fd = mkostemp(draft, O_CLOEXEC), error = fd < 0 ? -errno : dio_contact_write(fd, contact);
    if (!error && (fsync(fd) != 0 || link(draft, path) != 0))
        error = -errno;
    dio_close(&fd);
    unlink(draft);
    return error ? dio_fail(error, "cannot write %s: %s", path, dio_strerror(error)) : 0;
}

static int lead(struct cache *cache)
{
    struct peers *peers = cache->peers;
    struct dio_endpoint_name name = cache->options->listen;
    struct dio_address address;
    struct dio_contact contact = {DIO_ROLE_SERVER, .addresses = &address, .address_count = 1};
    name.port = 0;
    dio_random_fill(&contact.credentials, sizeof contact.credentials);
    int listener = dio_listen(&name, &address);
    int error = listener < 0 ? listener : publish(cache->options->order_path, &contact);
    if (error) {
        dio_close(&listener);
        return error;
    }
    cache->sequencer = dio_sequencer_create(LINGER_NS);
    dio_must(cache->sequencer ? 0 : -1, "cannot create the sequencer");
    peers->acceptor = dio_acceptor_open(listener, &contact.credentials, NULL);
    cache_watch(cache, dio_acceptor_fd(peers->acceptor), EPOLLIN, &peers->on_acceptor);
    return 0;
}

static int follow(struct cache *cache)
{
    const char *path = cache->options->order_path;
    struct dio_contact contact;
    struct dio_channel channel;
    int error = dio_contact_read(path, DIO_ROLE_SERVER, &contact);
    if (!error) {
        error = dio_call(&channel, contact.addresses[0].text, &contact.credentials,
                         dio_now_ns() + JOIN_NS);
        if (error)
            error = dio_fail(-EHOSTUNREACH, "--order-with %s: %s; each job needs a new file", path,
                             dio_error_text());
    }
    dio_contact_free(&contact);
    if (!error)
        add_peer(cache, &channel);
    return error;
}

int peers_join(struct cache *cache)
{
    struct peers *peers = cache->peers = dio_must_allocate(sizeof *peers);
    dio_list_init(&peers->all);
    dio_list_init(&peers->unflushed);
    peers->on_acceptor.ready = admit;
    int error = follow(cache);
    if (error == -ENOENT)
        error = lead(cache);
    return error == -EEXIST ? follow(cache) : error;
}

/* The nodes close first, or a reset could overtake the news that all has landed. */
void peers_free(struct cache *cache)
{
    struct peers *peers = cache->peers;
    uint64_t deadline_ns = dio_now_ns() + FAREWELL_NS;
    dio_list_each (peer, &peers->all, struct peer, in_peers) {
        for (struct dio_message message;
             peer->node && dio_channel_await(&peer->channel, &message, deadline_ns) == 0;)
            continue;
        free_peer(peer);
    }
    if (peers->acceptor) {
        unlink(cache->options->order_path);
        dio_acceptor_close(peers->acceptor);
    }
    free(peers);
    cache->peers = NULL;
}
