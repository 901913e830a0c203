#include "net/unix_socket.h"

#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>

static int open_socket(const char *address, struct sockaddr_un *name, socklen_t *size)
{
    size_t length = strnlen(address, sizeof name->sun_path);
    *name = (struct sockaddr_un){AF_UNIX};
    memcpy(name->sun_path + 1, address + 1, length - 1);
    *size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

static int fail(int socket, const char *verb, const char *address)
{
    int error = dio_fail_errno("cannot %s %s", verb, address);
    dio_close(&socket);
    return error;
}

int dio_unix_listen(struct dio_address *address)
{
    snprintf(address->text, sizeof address->text, "@dartio-%016" PRIx64, dio_random_u64());
    struct sockaddr_un name;
    socklen_t size;
    int listener = open_socket(address->text, &name, &size);
    if (listener < 0 || bind(listener, (struct sockaddr *)&name, size) != 0 ||
        listen(listener, UINT16_MAX) != 0)
        return fail(listener, "listen at", address->text);
    return listener;
}

int dio_unix_connect(const char *address)
{
    struct sockaddr_un name;
    socklen_t size;
    int socket = open_socket(address, &name, &size);
    if (socket < 0 || connect(socket, (struct sockaddr *)&name, size) != 0)
        return fail(socket, "connect to", address);
    return socket;
}

struct parcel {
    struct msghdr header;
    struct iovec part;
    uint8_t byte;
    _Alignas(struct cmsghdr) uint8_t control[CMSG_SPACE(sizeof(int))];
};

/* The control's length leaves no room for a second descriptor, which the kernel then closes. */
static void prepare(struct parcel *parcel)
{
    *parcel = (struct parcel){.part = {&parcel->byte, 1}};
    parcel->header = (struct msghdr){.msg_iov = &parcel->part,
                                     .msg_iovlen = 1,
                                     .msg_control = parcel->control,
                                     .msg_controllen = CMSG_LEN(sizeof(int))};
}

int dio_unix_send_descriptor(int socket, int fd)
{
    struct parcel parcel;
    prepare(&parcel);
    struct cmsghdr *rights = CMSG_FIRSTHDR(&parcel.header);
    *rights = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
    memcpy(CMSG_DATA(rights), &fd, sizeof fd);
    return sendmsg(socket, &parcel.header, MSG_NOSIGNAL) == 1 ? 0 : -errno;
}

int dio_unix_receive_descriptor(int socket)
{
    struct parcel parcel;
    prepare(&parcel);
    ssize_t count = recvmsg(socket, &parcel.header, MSG_CMSG_CLOEXEC);
    if (count <= 0)
        return count == 0 ? -ECONNRESET : -errno;
    const struct cmsghdr *rights = CMSG_FIRSTHDR(&parcel.header);
    if (!rights || rights->cmsg_level != SOL_SOCKET || rights->cmsg_type != SCM_RIGHTS)
        return -EPROTO;
    int fd;
    memcpy(&fd, CMSG_DATA(rights), sizeof fd);
    return fd;
}
