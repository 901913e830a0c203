#include "net/tcp_tuning.h"

#include "base/error.h"
#include "base/system.h"
#include "net/socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>

static const unsigned unacknowledged_max_ms = 60000;

static void compare(int probe, int option, const char *limit, uint64_t asked_bytes)
{
    int doubled = 0; /* the kernel adds as much again for its bookkeeping */
    if (getsockopt(probe, SOL_SOCKET, option, &doubled, &(socklen_t){sizeof doubled}) != 0)
        return;
    uint64_t granted_bytes = (uint64_t)doubled / 2;
    if (granted_bytes < asked_bytes)
        dio_log("--socket-buffer: the kernel grants %s, not %s; raise %s or leave the option out",
                dio_format_quantity(granted_bytes, DIO_QUANTITY_BYTES).text,
                dio_format_quantity(asked_bytes, DIO_QUANTITY_BYTES).text, limit);
}

void dio_check_socket_buffers(uint64_t asked_bytes)
{
    if (asked_bytes == 0)
        return;
    int probe = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
    dio_set_socket_buffers(probe, asked_bytes);
    compare(probe, SO_SNDBUF, "net.core.wmem_max", asked_bytes);
    compare(probe, SO_RCVBUF, "net.core.rmem_max", asked_bytes);
    dio_close(&probe);
}

void dio_expect_acknowledgements(int socket)
{
    setsockopt(socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &unacknowledged_max_ms,
               sizeof unacknowledged_max_ms);
}
