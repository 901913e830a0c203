#include "net/cache_link.h"

#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#define VERSION "dartio-cache 2"

static void sign(struct dio_cache_page *page)
{
    snprintf(page->version, sizeof page->version, VERSION);
    int fd = open("/proc/sys/kernel/random/boot_id", O_RDONLY | O_CLOEXEC);
    dio_read_at(fd, page->boot_id, &(size_t){sizeof page->boot_id}, 0);
    dio_close(&fd);
}

struct dio_cache_page *dio_cache_page_publish(const char *path, struct dio_cache_page contents)
{
    char draft[PATH_MAX + sizeof ".XXXXXX"];
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    sign(&contents);
    void *page = MAP_FAILED;
    int fd = mkostemp(draft, O_CLOEXEC);
    if (fd >= 0 && dio_write_at(fd, &contents, sizeof contents, 0) == 0)
        page = mmap(NULL, sizeof contents, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED || rename(draft, path) != 0) {
        dio_fail_errno("cannot make %s", path);
        unlink(draft);
        page = NULL;
    }
    dio_close(&fd);
    return page;
}

static int check_page(int fd, const char *path)
{
    struct dio_cache_page found = {""}, own = {""};
    size_t size = sizeof found;
    sign(&own);
    if (fd < 0 && errno == ENOENT)
        return dio_fail(-ENOENT,
                        "there is no %s; start dartio-server on this node first, with "
                        "--provider local and --dir, and without --join",
                        path);
    if (fd < 0)
        return dio_fail_errno("cannot open %s", path);
    if (dio_read_at(fd, &found, &size, 0) != 0 || size != sizeof found ||
        memcmp(found.version, own.version, sizeof own.version) != 0)
        return dio_fail(-EPROTO, "%s is not from this version of dartio-server", path);
    if (memcmp(found.boot_id, own.boot_id, sizeof own.boot_id) != 0)
        return dio_fail(-EHOSTUNREACH,
                        "the server of %s is on another node; give each node one, "
                        "as dartio-job --servers per-node does",
                        path);
    return 0;
}

const struct dio_cache_page *dio_cache_page_map(const char *path)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC), error = check_page(fd, path);
    void *page =
        error ? NULL : mmap(NULL, sizeof(struct dio_cache_page), PROT_READ, MAP_SHARED, fd, 0);
    if (page == MAP_FAILED)
        dio_fail_errno("cannot map %s", path);
    dio_close(&fd);
    return page == MAP_FAILED ? NULL : page;
}

void dio_cache_page_withdraw(const char *path, const struct dio_cache_page *page)
{
    const struct dio_cache_page *found = dio_cache_page_map(path);
    if (!found)
        return;
    if (memcmp(&found->address, &page->address, sizeof page->address) == 0)
        unlink(path);
    munmap((void *)found, sizeof *found);
}

union rights {
    struct cmsghdr header;
    uint8_t room[CMSG_SPACE(DIO_CACHE_DESCRIPTORS * sizeof(int))];
};

/* A Unix socket takes a message this small whole or not at all. */
int dio_cache_send(int socket, const struct dio_cache_packet *packet)
{
    union rights rights = {.room = {0}};
    size_t size = 0;
    for (size_t i = 0; i < DIO_CACHE_DESCRIPTORS; i++) {
        if (packet->descriptors[i] < 0)
            continue;
        memcpy(CMSG_DATA(&rights.header) + size, &packet->descriptors[i], sizeof(int));
        size += sizeof(int);
    }
    rights.header.cmsg_len = CMSG_LEN(size);
    rights.header.cmsg_level = SOL_SOCKET;
    rights.header.cmsg_type = SCM_RIGHTS;
    struct iovec part = {(void *)packet, sizeof *packet};
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = &rights,
                             .msg_controllen = size ? CMSG_SPACE(size) : 0};
    return sendmsg(socket, &message, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

/* Puts those that came in the places where the sender had its own. */
static int take_descriptors(struct msghdr *message, struct dio_cache_packet *packet, bool is_whole)
{
    const struct cmsghdr *rights = CMSG_FIRSTHDR(message);
    size_t count = rights ? (rights->cmsg_len - CMSG_LEN(0)) / sizeof(int) : 0, taken = 0;
    int came[DIO_CACHE_DESCRIPTORS + 1], error = is_whole ? 0 : -EPROTO;
    if (rights)
        memcpy(came, CMSG_DATA(rights), count * sizeof(int));
    for (size_t i = 0; i < DIO_CACHE_DESCRIPTORS; i++) {
        bool was_sent = is_whole && packet->descriptors[i] >= 0;
        if (was_sent && taken == count)
            error = -EMFILE;
        packet->descriptors[i] = was_sent && taken < count ? came[taken++] : -1;
    }
    while (taken < count)
        close(came[taken++]);
    if (error)
        dio_cache_close_descriptors(packet);
    return error;
}

int dio_cache_receive(int socket, struct dio_cache_packet *packet)
{
    union rights rights;
    struct iovec part = {packet, sizeof *packet};
    struct msghdr message = {
        .msg_iov = &part, .msg_iovlen = 1, .msg_control = &rights, .msg_controllen = sizeof rights};
    ssize_t count = recvmsg(socket, &message, MSG_CMSG_CLOEXEC);
    if (count <= 0)
        return count == 0 ? -ECONNRESET : -errno;
    packet->name[NAME_MAX] = packet->new_name[NAME_MAX] = '\0';
    return take_descriptors(&message, packet, count == sizeof *packet);
}

void dio_cache_close_descriptors(struct dio_cache_packet *packet)
{
    for (size_t i = 0; i < DIO_CACHE_DESCRIPTORS; i++)
        dio_close(&packet->descriptors[i]);
}

bool dio_peer_is_same_user(int socket)
{
    struct ucred peer;
    return getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof peer}) == 0 &&
           peer.uid == geteuid();
}

struct dio_descriptor_path dio_descriptor_path(int fd)
{
    struct dio_descriptor_path path;
    snprintf(path.text, sizeof path.text, "/proc/thread-self/fd/%d", fd);
    return path;
}
