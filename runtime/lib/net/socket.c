#include "net/socket.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"
#include "base/units.h"

#include <errno.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

int dio_split_address(const char *address, struct dio_endpoint_name *name)
{
    const char *host = address, *host_end = strrchr(address, ':'), *port = NULL;
    if (address[0] == '[') {
        host_end = strchr(++host, ']');
        if (!host_end || (host_end[1] != ':' && host_end[1] != '\0'))
            return dio_fail(-EINVAL, "'%s' is not HOST or HOST:PORT", address);
        port = host_end[1] ? host_end + 2 : NULL;
    } else if (host_end && host_end == strchr(address, ':')) {
        port = host_end + 1;
    } else {
        host_end = address + strlen(address); /* no port, or a bare IPv6 address */
    }
    uint64_t number = 0;
    size_t host_length = (size_t)(host_end - host);
    if (host_length == 0 || host_length > 255 ||
        (port && (!dio_parse_quantity(port, DIO_QUANTITY_COUNT, &number) || number > UINT16_MAX)))
        return dio_fail(-EINVAL, "'%s' is not HOST or HOST:PORT", address);
    snprintf(name->host, sizeof name->host, "%.*s", (int)host_length, host);
    name->port = (int)number;
    name->has_port = port != NULL;
    return 0;
}

int dio_resolve(const char *host, int port, struct addrinfo **found)
{
    char service[8];
    snprintf(service, sizeof service, "%d", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int status = getaddrinfo(host, service, &hints, found);
    if (status != 0)
        return dio_fail(-EHOSTUNREACH, "cannot resolve '%s': %s", host, gai_strerror(status));
    return 0;
}

static void set_option(int socket, int level, int option, int value)
{
    setsockopt(socket, level, option, &value, sizeof value);
}

/* Keep-alive notices a vanished host in about half a minute, yet bears with a stopped process. */
static void tune(int socket)
{
    set_option(socket, IPPROTO_TCP, TCP_NODELAY, 1);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 15);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 5);
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 4);
}

void dio_set_socket_buffers(int socket, uint64_t size_bytes)
{
    if (size_bytes == 0)
        return;
    set_option(socket, SOL_SOCKET, SO_SNDBUF, (int)size_bytes);
    set_option(socket, SOL_SOCKET, SO_RCVBUF, (int)size_bytes);
}

static bool is_loopback(const char *host)
{
    return strcmp(host, "::1") == 0 || strstr(host, "127.") == host ||
           strstr(host, "::ffff:127.") == host;
}

bool dio_peer_is_loopback(int socket)
{
    struct sockaddr_storage peer;
    socklen_t size = sizeof peer;
    char host[DIO_ADDRESS_BYTES];
    if (getpeername(socket, (struct sockaddr *)&peer, &size) != 0 ||
        getnameinfo((struct sockaddr *)&peer, size, host, sizeof host, NULL, 0, NI_NUMERICHOST))
        return false;
    return is_loopback(host);
}

static int open_socket(const struct addrinfo *address)
{
    return socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static void format_host(const struct sockaddr *address, char host[DIO_ADDRESS_BYTES])
{
    socklen_t size =
        address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    getnameinfo(address, size, host, DIO_ADDRESS_BYTES, NULL, 0, NI_NUMERICHOST);
}

/* The first address wins, but IPv4 before IPv6. */
static const struct sockaddr *better(const struct sockaddr *best, const struct sockaddr *next)
{
    if (!next || (best && best->sa_family == AF_INET))
        return best;
    return next->sa_family == AF_INET || (next->sa_family == AF_INET6 && !best) ? next : best;
}

/* Sets `host` to an interface's address, if it has one. NULL is any that leads off this machine. */
static void resolve_interface(const char *name, char host[DIO_ADDRESS_BYTES])
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return;
    const struct sockaddr *best = NULL;
    for (const struct ifaddrs *each = interfaces; each; each = each->ifa_next) {
        bool leads_out = (each->ifa_flags & (IFF_RUNNING | IFF_LOOPBACK)) == IFF_RUNNING;
        if (name ? strcmp(each->ifa_name, name) == 0 : leads_out)
            best = better(best, each->ifa_addr);
    }
    if (best)
        format_host(best, host);
    freeifaddrs(interfaces);
}

/* Debian's /etc/hosts gives the host's own name a loopback address, which is of no use to others.
 */
static int resolve_own_host(char host[DIO_ADDRESS_BYTES])
{
    gethostname(host, DIO_ADDRESS_BYTES);
    struct addrinfo *found;
    int error = dio_resolve(host, 0, &found);
    if (error)
        return error;
    const struct sockaddr *best = NULL;
    for (const struct addrinfo *each = found; each; each = each->ai_next) {
        format_host(each->ai_addr, host);
        best = is_loopback(host) ? best : better(best, each->ai_addr);
    }
    format_host(best ? best : found->ai_addr, host);
    if (!best)
        resolve_interface(NULL, host);
    freeaddrinfo(found);
    return 0;
}

static int resolve_local(struct dio_endpoint_name name, struct addrinfo **found)
{
    int error = 0;
    if (strcmp(name.host, "%h") == 0)
        error = resolve_own_host(name.host);
    else
        resolve_interface(name.host, name.host);
    return error ? error : dio_resolve(name.host, name.port, found);
}

static int local_name(int socket, char host[DIO_ADDRESS_BYTES], char port[8])
{
    struct sockaddr_storage address;
    socklen_t size = sizeof address;
    if (getsockname(socket, (struct sockaddr *)&address, &size) != 0)
        return dio_fail_errno("cannot name a socket");
    getnameinfo((struct sockaddr *)&address, size, host, DIO_ADDRESS_BYTES, port, 8,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return 0;
}

int dio_local_host(int socket, struct dio_address *host)
{
    char port[8];
    return local_name(socket, host->text, port);
}

static void advertise(int listener, struct dio_address *advertised)
{
    char host[DIO_ADDRESS_BYTES] = "", port[8] = "";
    local_name(listener, host, port);
    if (strcmp(host, "0.0.0.0") == 0 || strcmp(host, "::") == 0)
        gethostname(host, sizeof host);
    bool bracketed = strchr(host, ':');
    snprintf(advertised->text, sizeof advertised->text, "%s%.255s%s:%s", bracketed ? "[" : "", host,
             bracketed ? "]" : "", port);
}

int dio_listen(const struct dio_endpoint_name *name, struct dio_address *advertised)
{
    struct addrinfo *address;
    int error = resolve_local(*name, &address);
    if (error)
        return error;
    int listener = open_socket(address);
    set_option(listener, SOL_SOCKET, SO_REUSEADDR, 1);
    if (listener < 0 || bind(listener, address->ai_addr, address->ai_addrlen) != 0 ||
        listen(listener, UINT16_MAX) != 0) {
        error = dio_fail_errno("cannot listen on %s port %d", name->host, name->port);
        dio_close(&listener);
    } else {
        advertise(listener, advertised);
    }
    freeaddrinfo(address);
    return error ? error : listener;
}

int dio_accept(int listener)
{
    int socket = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (socket < 0)
        return -errno;
    tune(socket);
    return socket;
}

int dio_poll_until(struct pollfd *watched, size_t count, uint64_t deadline_ns)
{
    int ready;
    do {
        struct timespec left = dio_timespec(deadline_ns - dio_min(deadline_ns, dio_now_ns()));
        ready = ppoll(watched, count, deadline_ns == DIO_NEVER ? NULL : &left, NULL);
    } while (ready < 0 && errno == EINTR);
    return ready > 0 ? 0 : -ETIMEDOUT;
}

int dio_await(int fd, short events, uint64_t deadline_ns)
{
    return dio_poll_until(&(struct pollfd){fd, events}, 1, deadline_ns);
}

static int connect_to(const struct addrinfo *address, uint64_t buffer_bytes, uint64_t deadline_ns)
{
    int socket = open_socket(address);
    if (socket < 0)
        return -errno;
    tune(socket);
    dio_set_socket_buffers(socket, buffer_bytes);
    int failure = connect(socket, address->ai_addr, address->ai_addrlen) == 0 ? 0 : errno;
    if (failure == EINPROGRESS) {
        failure = -dio_await(socket, POLLOUT, deadline_ns);
        if (failure == 0)
            getsockopt(socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
    }
    if (failure)
        dio_close(&socket);
    return failure ? -failure : socket;
}

int dio_connect(const char *address, uint64_t deadline_ns)
{
    return dio_connect_buffered(address, 0, deadline_ns);
}

int dio_connect_buffered(const char *address, uint64_t buffer_bytes, uint64_t deadline_ns)
{
    struct dio_endpoint_name name = {0};
    struct addrinfo *found = NULL;
    int socket = dio_split_address(address, &name);
    if (socket == 0)
        socket = dio_resolve(name.host, name.port, &found);
    if (socket < 0)
        return socket;
    socket = -EHOSTUNREACH;
    for (const struct addrinfo *each = found; each && socket < 0; each = each->ai_next)
        socket = connect_to(each, buffer_bytes, deadline_ns);
    freeaddrinfo(found);
    if (socket < 0)
        return dio_fail(socket, "cannot connect to %s: %s", address, dio_strerror(socket));
    return socket;
}

void dio_reset_socket(int *socket)
{
    /* Connecting to nowhere resets the connection even if a forked child holds the socket too. A
     * Unix socket has nothing unsent, and can only be shut down. */
    if (*socket >= 0 &&
        connect(*socket, &(struct sockaddr){.sa_family = AF_UNSPEC}, sizeof(struct sockaddr)) != 0)
        shutdown(*socket, SHUT_RDWR);
    dio_close(socket);
}
