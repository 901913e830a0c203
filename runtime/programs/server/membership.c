#include "server/membership.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "base/units.h"
#include "core/group.h"
#include "net/admission.h"
#include "net/succession.h"
#include "server/status.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REPORT_INTERVAL_NS (250 * DIO_MILLISECOND_NS)
#define ANSWER_NS (2 * DIO_SECOND_NS)
#define SEARCH_AGAIN_NS (20 * DIO_MILLISECOND_NS)
#define MASTER_CHECK_NS DIO_SECOND_NS

struct membership {
    const char *contact_path;
    struct dio_contact contact; /* until entered */
    struct dio_credentials credentials;
    int lock;
    const char *address;
    struct board *board;
    struct mailbox *main;
    int stop_bell; /* -1 without a thread */
    pthread_t thread;
};

static int check_fit(const struct dio_contact *contact, const struct dio_report *own)
{
    for (size_t i = 0; i < contact->address_count; i++) {
        struct answer answer;
        const char *address = contact->addresses[i].text;
        if (status_query(address, &contact->credentials, &answer) != 0)
            continue;
        const struct dio_report *theirs = &answer.status.report;
        if (dio_group_may_mix(own, theirs))
            return 0;
        if (own->block_bytes != theirs->block_bytes)
            return dio_fail(-EINVAL,
                            "a group has one --buffer-size, and the server at %s uses %u B",
                            address, theirs->block_bytes);
        return dio_fail(-EINVAL,
                        "a group has one destination (and the same --remote), and the server at %s "
                        "writes to %s",
                        address, answer.destination);
    }
    return 0;
}

static int inherit(struct membership *membership, bool join, const struct dio_report *report)
{
    struct dio_inheritance found;
    int error = dio_contact_inherit(membership->contact_path, DIO_ROLE_SERVER, &found);
    membership->contact = found.contact;
    membership->credentials = found.contact.credentials;
    if (error)
        return error;
    /* A group's first server was started without --join, and may be restarted the same way. */
    if (found.answering > 0 && !join && found.dead == 0)
        return dio_fail(-EEXIST, "a server is running at %s; give --join to cooperate with it",
                        membership->contact_path);
    if (found.answering == 0 && !join)
        membership->contact.address_count = 0;
    return check_fit(&membership->contact, report);
}

struct membership *membership_apply(const char *contact_path, bool join,
                                    const struct dio_report *report)
{
    struct membership *membership = dio_must_allocate(sizeof *membership);
    *membership =
        (struct membership){contact_path, .lock = dio_contact_lock(contact_path), .stop_bell = -1};
    if (membership->lock < 0 || inherit(membership, join, report) != 0)
        dio_die(2);
    return membership;
}

const struct dio_credentials *membership_credentials(const struct membership *membership)
{
    return &membership->credentials;
}

/* Returns false if told to stop. A master that dies cuts the wait short by closing `socket`. */
static bool pause_for(const struct membership *membership, int socket, uint64_t duration_ns)
{
    struct pollfd watched[] = {{membership->stop_bell, POLLIN}, {socket, POLLIN}};
    dio_poll_until(watched, DIO_COUNT(watched), dio_now_ns() + duration_ns);
    return !watched[0].revents;
}

static void report_to(struct membership *membership, struct dio_channel *channel)
{
    do {
        struct dio_message message = {DIO_REPORT, .text = membership->address,
                                      .report = board_read(membership->board).report};
        if (dio_channel_ask(channel, &message, dio_now_ns() + ANSWER_NS) != 0 ||
            message.type != DIO_SHED)
            return;
        membership->board->settled = true;
        if (message.shed.clients > 0)
            mailbox_post(membership->main,
                         (struct letter){.kind = LETTER_SHED, .message = message});
    } while (pause_for(membership, channel->socket, REPORT_INTERVAL_NS));
}

/* Returns whether a server that joined earlier is alive. */
static bool follow_a_senior(struct membership *membership)
{
    struct dio_contact contact;
    dio_contact_read(membership->contact_path, DIO_ROLE_SERVER, &contact);
    size_t seniors = dio_contact_find(&contact, membership->address);
    struct dio_channel channel;
    bool found = false;
    for (size_t i = 0; i < seniors && !found; i++)
        found = dio_call(&channel, contact.addresses[i].text, &membership->credentials,
                         dio_now_ns() + ANSWER_NS) == 0;
    dio_contact_free(&contact);
    membership->board->master = !found;
    membership->board->settled = !found;
    if (found) {
        report_to(membership, &channel);
        dio_channel_close(&channel);
    }
    return found;
}

static void *run(void *argument)
{
    struct membership *membership = argument;
    while (
        pause_for(membership, -1, follow_a_senior(membership) ? SEARCH_AGAIN_NS : MASTER_CHECK_NS))
        continue;
    return NULL;
}

void membership_enter(struct membership *membership, const char *address, struct board *board,
                      struct mailbox *main)
{
    struct dio_contact *contact = &membership->contact;
    membership->address = address;
    membership->board = board;
    membership->main = main;
    if (dio_contact_find(contact, address) < contact->address_count)
        dio_contact_remove(contact, dio_contact_find(contact, address));
    board->master = board->settled = contact->address_count == 0;
    if (dio_contact_add(contact, address) != 0 ||
        dio_contact_write(membership->contact_path, contact) != 0)
        dio_die(1);
    dio_contact_free(contact);
    dio_close(&membership->lock);
    if (board->master) /* nobody can come before it */
        return;
    membership->stop_bell = dio_bell_open();
    if (membership->stop_bell < 0 ||
        dio_thread_start(&membership->thread, "group", run, membership) != 0)
        dio_die(1);
}

void membership_resign(struct membership *membership)
{
    if (membership->stop_bell >= 0)
        dio_bell_ring(membership->stop_bell);
    int lock = dio_contact_lock(membership->contact_path);
    struct dio_contact contact;
    dio_contact_read(membership->contact_path, DIO_ROLE_SERVER, &contact);
    size_t index = dio_contact_find(&contact, membership->address);
    if (index < contact.address_count) {
        dio_contact_remove(&contact, index);
        if (contact.address_count == 0)
            unlink(membership->contact_path);
        else if (dio_contact_write(membership->contact_path, &contact) != 0)
            dio_log("%s", dio_error_text());
    }
    dio_contact_free(&contact);
    dio_close(&lock);
}

void membership_free(struct membership *membership)
{
    if (membership->stop_bell >= 0)
        pthread_join(membership->thread, NULL);
    dio_close(&membership->stop_bell);
    free(membership);
}
