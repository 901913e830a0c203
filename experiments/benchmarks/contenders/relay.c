/* Two hops of plain TCP on loopback: blocking calls, no framing and no checksum. */
#include "contender.h"

#include "base/daemon.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <unistd.h>

static int listen_on_loopback(struct sockaddr_in *address)
{
    int listener = dio_must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    socklen_t size = sizeof *address;
    *address = (struct sockaddr_in){AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    dio_must(bind(listener, (struct sockaddr *)address, size), "bind");
    dio_must(listen(listener, 1), "listen");
    dio_must(getsockname(listener, (struct sockaddr *)address, &size), "getsockname");
    return listener;
}

static int connect_to(const struct sockaddr_in *address)
{
    int connection = dio_must(socket(AF_INET, SOCK_STREAM, 0), "socket");
    dio_must(setsockopt(connection, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)), "nodelay");
    dio_must(connect(connection, (const struct sockaddr *)address, sizeof *address), "connect");
    return connection;
}

static void run_sink(const struct job *job, int listener, int link)
{
    uint8_t *block = warm_memory(BLOCK_BYTES);
    int in = dio_must(accept(listener, NULL, NULL), "accept");
    for (uint64_t file = 0; file < job_files(job); file++) {
        for (uint64_t offset = 0; offset < job->file_bytes; offset += BLOCK_BYTES) {
            uint64_t size_bytes = dio_min(BLOCK_BYTES, job->file_bytes - offset);
            receive_all(in, block, size_bytes);
            payload_spot_check(block, file, offset, size_bytes);
        }
        send_receipt(link);
    }
}

static void run_relay(const struct job *job, int link)
{
    struct sockaddr_in address;
    int listener = listen_on_loopback(&address);
    if (fork_dependant() == 0) {
        run_sink(job, listener, link);
        exit(0);
    }
    int out = connect_to(&address);
    uint8_t *block = warm_memory(BLOCK_BYTES);
    listener = listen_on_loopback(&address);
    send_all(link, &address, sizeof address);
    int in = dio_must(accept(listener, NULL, NULL), "accept");
    for (uint64_t left_bytes = job_files(job) * job->file_bytes; left_bytes > 0;) {
        ssize_t count = recv(in, block, BLOCK_BYTES, 0);
        require(count > 0, "recv");
        send_all(out, block, (size_t)count);
        left_bytes -= (uint64_t)count;
    }
    await_children();
}

static void join(struct client *client)
{
    struct sockaddr_in address;
    receive_all(client->link, &address, sizeof address);
    int *connection = client->state = dio_must_allocate(sizeof *connection);
    *connection = connect_to(&address);
}

static void put(struct client *client, uint64_t file, const uint8_t *bytes)
{
    (void)file;
    const int *connection = client->state;
    uint64_t size_bytes = client->job->file_bytes;
    for (uint64_t done = 0; done < size_bytes; done += BLOCK_BYTES)
        send_all(*connection, bytes + done, dio_min(BLOCK_BYTES, size_bytes - done));
}

const struct contender contenders[] = {
    {"relay", run_relay, join, put, await_receipts},
    {0},
};
