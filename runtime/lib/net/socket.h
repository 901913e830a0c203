/* TCP sockets. All are non-blocking and closed on exec. An address is "HOST:PORT", with an IPv6
 * host in brackets. */
#pragma once

#include "base/address.h"
#include "core/base.h"

#include <poll.h>

struct dio_endpoint_name {
    char host[DIO_ADDRESS_BYTES];
    int port; /* 0 is any */
    bool has_port;
};

int dio_split_address(const char *address, struct dio_endpoint_name *name);

/* The caller frees the result with freeaddrinfo. */
struct addrinfo;
int dio_resolve(const char *host, int port, struct addrinfo **found);

/* Listens at a host, at an interface's first address, or for "%h" at the one address under which
 * other machines know this one. `advertised` is how peers get there. */
int dio_listen(const struct dio_endpoint_name *name, struct dio_address *advertised);

/* These return the socket. accept returns -EAGAIN when nobody is waiting. */
int dio_accept(int listener);
int dio_connect(const char *address, uint64_t deadline_ns);

/* Fixes the kernel's buffers, which ends their autotuning; 0 changes nothing. The window's scale is
 * agreed in TCP's handshake, so this is for a listener, or a socket that has yet to connect. */
void dio_set_socket_buffers(int socket, uint64_t size_bytes);
int dio_connect_buffered(const char *address, uint64_t buffer_bytes, uint64_t deadline_ns);

bool dio_peer_is_loopback(int socket);

/* The numeric address of this end of a connection. */
int dio_local_host(int socket, struct dio_address *host);

/* Both return 0, or -ETIMEDOUT. */
int dio_poll_until(struct pollfd *watched, size_t count, uint64_t deadline_ns);
int dio_await(int fd, short events, uint64_t deadline_ns);

/* Closes at once, dropping what the kernel has not sent: the sender has given up on it. */
void dio_reset_socket(int *socket);
