/*
 * A long cable between two TUN devices, `near` and `far`, for kernels without netem. Each IP packet
 * comes out at the other end a fixed time later, in order. The rate is left to a qdisc.
 */
#include "contender.h"

#include "base/clock.h"
#include "base/options.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/if.h>
#include <linux/if_tun.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/queue.h>
#include <sys/signalfd.h>
#include <time.h>

/* The largest IP packet, after the kernel's note on how to segment it. */
#define PACKET_BYTES (65 * DIO_KIB)

struct packet {
    STAILQ_ENTRY(packet) next;
    uint64_t due_ns;
    size_t size;
    uint8_t bytes[];
};

struct direction {
    int from, to;
    STAILQ_HEAD(, packet) in_flight;
};

/* Like a network card, it takes a run of TCP segments as one packet. That spares the processor for
 * the programs under test, and a qdisc still charges for the headers of every segment. */
static int open_device(const char *name)
{
    struct ifreq request = {.ifr_flags = IFF_TUN | IFF_NO_PI | IFF_VNET_HDR};
    snprintf(request.ifr_name, sizeof request.ifr_name, "%s", name);
    int device = open("/dev/net/tun", O_RDWR | O_NONBLOCK);
    require(device >= 0, "/dev/net/tun");
    require(ioctl(device, TUNSETIFF, &request) == 0, "TUNSETIFF");
    require(ioctl(device, TUNSETOFFLOAD, TUN_F_CSUM | TUN_F_TSO4) == 0, "TUNSETOFFLOAD");
    return device;
}

/* Returns whether a packet held the secret. */
static bool take_in(struct direction *direction, uint64_t delay_ns, const char *secret)
{
    bool exposed = false;
    static uint8_t bytes[PACKET_BYTES];
    for (ssize_t got; (got = read(direction->from, bytes, sizeof bytes)) > 0;) {
        size_t size = (size_t)got;
        struct packet *packet = malloc(sizeof *packet + size);
        require(packet, "malloc");
        *packet = (struct packet){.due_ns = dio_now_ns() + delay_ns, .size = size};
        memcpy(packet->bytes, bytes, size);
        STAILQ_INSERT_TAIL(&direction->in_flight, packet, next);
        exposed |= secret && memmem(bytes, size, secret, strlen(secret));
    }
    require(errno == EAGAIN, "read");
    return exposed;
}

/* Returns the time until the next packet is due. */
static uint64_t let_out(struct direction *direction)
{
    for (struct packet *packet; (packet = STAILQ_FIRST(&direction->in_flight));) {
        uint64_t now_ns = dio_now_ns();
        if (packet->due_ns > now_ns)
            return packet->due_ns - now_ns;
        /* EIO is from a device that is not up yet. */
        require(write(direction->to, packet->bytes, packet->size) > 0 || errno == EIO, "write");
        STAILQ_REMOVE_HEAD(&direction->in_flight, next);
        free(packet);
    }
    return DIO_SECOND_NS;
}

int main(int argc, char **argv)
{
    uint64_t delay_ns = 0;
    const char *secret = NULL;
    const struct dio_option options[] = {
        {"delay", "DURATION", "each way", .number = &delay_ns, .quantity = DIO_QUANTITY_NANOSECONDS,
         .most = DIO_SECOND_NS},
        {"secret", "TEXT", "at SIGTERM, fail if a packet held it", .text = &secret},
        {0},
    };
    dio_parse_command_line(argc, argv, "The benchmark's long link. networks.py runs it.", options);

    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    int stop = signalfd(-1, &signals, 0);
    require(stop >= 0 && pthread_sigmask(SIG_BLOCK, &signals, NULL) == 0, "signalfd");

    int near = open_device("near"), far = open_device("far");
    struct direction out = {near, far, STAILQ_HEAD_INITIALIZER(out.in_flight)};
    struct direction back = {far, near, STAILQ_HEAD_INITIALIZER(back.in_flight)};
    require(prctl(PR_SET_TIMERSLACK, 1) == 0, "prctl");
    require(puts("ready") >= 0 && fflush(stdout) == 0, "stdout");

    bool exposed = false;
    for (bool stopped = false; !stopped;) {
        exposed |= take_in(&out, delay_ns, secret);
        exposed |= take_in(&back, delay_ns, secret);
        uint64_t out_ns = let_out(&out), back_ns = let_out(&back);
        uint64_t wait_ns = out_ns < back_ns ? out_ns : back_ns;
        struct timespec wait = {(time_t)(wait_ns / DIO_SECOND_NS), (long)(wait_ns % DIO_SECOND_NS)};
        struct pollfd ends[] = {{near, POLLIN}, {far, POLLIN}, {stop, POLLIN}};
        require(ppoll(ends, 3, &wait, NULL) >= 0 || errno == EINTR, "ppoll");
        stopped = ends[2].revents != 0;
    }
    if (exposed)
        fail("the payload crossed the link in the clear");
    return 0;
}
