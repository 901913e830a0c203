#include "check/trial.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"

#include <errno.h>
#include <stdio.h>

#define NAME "dartio-check"

/* How long the partial file outlives a check that is killed. */
#define KEEP_NS DIO_SECOND_NS

struct course {
    const struct trial *trial;
    struct dio_stream_id id;
    uint64_t announced;
    bool aborted, over;
    enum dio_obstacle obstacle;
    char destination[DIO_NAME_MAX_BYTES + 1];
};

static int tell(struct course *course, struct dio_message message)
{
    message.stream = course->id;
    return dio_channel_queue(course->trial->channel, &message);
}

static int announce_block(struct course *course)
{
    const struct trial *trial = course->trial;
    uint64_t position = course->announced;
    uint32_t length = (uint32_t)dio_min(trial->block_bytes, trial->size_bytes - position);
    struct dio_extent extent = {position, position, dio_checksum(trial->payload + position, length),
                                .length = length, .encoded_length = length};
    if (trial->region) {
        extent.address = trial->region->address + position;
        extent.key = trial->region->key;
    }
    course->announced += length;
    int error = tell(course, (struct dio_message){DIO_EXTENT, .extent = extent});
    if (!trial->region)
        dio_channel_attach(trial->channel, trial->payload + position, length);
    return error;
}

/* Returns -EAGAIN if the socket is full. */
static int speak(struct course *course)
{
    const struct trial *trial = course->trial;
    int error = 0;
    while (!error) {
        error = dio_channel_flush(trial->channel);
        if (error || course->announced == trial->size_bytes)
            break;
        error = announce_block(course);
    }
    return error;
}

static int hear(struct course *course, const struct dio_message *message)
{
    switch (message->type) {
    case DIO_ACK:
        course->obstacle = DIO_OBSTACLE_DESTINATION_SLOW;
        if (course->aborted || message->ack.durable < course->trial->size_bytes)
            return 0;
        course->aborted = true;
        return tell(course, (struct dio_message){DIO_ABORT});
    case DIO_HEARTBEAT:
        /* Between its attempts to read, a server has no complaint. Only progress clears that. */
        if (course->obstacle != DIO_OBSTACLE_FABRIC)
            course->obstacle = (enum dio_obstacle)message->heartbeat.obstacle;
        if (message->text[0])
            snprintf(course->destination, sizeof course->destination, "%s", message->text);
        return message->heartbeat.wants_answer ? tell(course, (struct dio_message){DIO_HEARTBEAT})
                                               : 0;
    case DIO_REWIND:
        course->over = true;
        return dio_fail(-EIO, "%s",
                        message->failure.error == DIO_ERROR_DAMAGED
                            ? "a block arrived damaged; look at the network"
                            : "the link to the destination broke");
    case DIO_RESULT:
        course->over = true;
        if (message->failure.error == DIO_ERROR_ABORTED)
            return 0;
        return dio_fail(message->failure.error == -EROFS ? -EROFS : -EIO, "%s", message->text);
    default:
        return 0;
    }
}

static int take_turn(const struct check *check, struct course *course, uint64_t deadline_ns)
{
    const struct trial *trial = course->trial;
    struct dio_message message;
    int error;
    while ((error = dio_channel_receive(trial->channel, &message)) == 0) {
        error = hear(course, &message);
        if (error || course->over)
            return error;
    }
    error = error == -EAGAIN ? speak(course) : error;
    if (error && error != -EAGAIN)
        return dio_fail(-EIO, "the connection ended: %s", dio_strerror(error));
    struct dio_fabric_sleep sleep = {-1, DIO_NEVER};
    if (trial->fabric)
        sleep = dio_fabric_progress(trial->fabric, true);
    struct pollfd watched[] = {{trial->channel->socket, error ? POLLIN | POLLOUT : POLLIN},
                               {check->signal_fd, POLLIN},
                               {sleep.fd, POLLIN}};
    dio_poll_until(watched, DIO_COUNT(watched), dio_min(deadline_ns, sleep.until_ns));
    return watched[1].revents ? dio_fail(-EINTR, "interrupted") : 0;
}

static int explain_timeout(const struct course *course)
{
    if (course->obstacle == DIO_OBSTACLE_SERVER_SILENT)
        return dio_fail(-ETIMEDOUT, "it stopped answering");
    if (course->obstacle == DIO_OBSTACLE_DESTINATION_DOWN)
        return dio_fail(-ETIMEDOUT, "it cannot reach %s; run --check with its --to on its node",
                        course->destination);
    if (course->obstacle == DIO_OBSTACLE_FABRIC)
        return dio_fail(-ENXIO, "it cannot read this node's memory; choose an --interface or "
                                "--domain that it can reach, with no firewall between");
    return dio_fail(-ETIMEDOUT, "it is waiting for %s; if that is only busy, raise --timeout",
                    course->destination);
}

int trial_run(const struct check *check, const struct trial *trial)
{
    struct course course = {trial,
                            {dio_random_u64(), dio_random_u64(), 1},
                            .obstacle = DIO_OBSTACLE_SERVER_SILENT,
                            .destination = "its directory"};
    struct dio_open open = {.keep_ns = KEEP_NS, .block_bytes = trial->block_bytes};
    int error = tell(&course, (struct dio_message){DIO_OPEN, .text = NAME, .open = open});
    uint64_t deadline_ns = dio_now_ns() + check->timeout_ns;
    while (!error && !course.over)
        error = dio_now_ns() < deadline_ns ? take_turn(check, &course, deadline_ns)
                                           : explain_timeout(&course);
    return error;
}
