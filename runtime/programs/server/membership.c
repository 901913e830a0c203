#include "server/membership.h"

#include "base/clock.h"
#include "base/daemon.h"
#include "base/error.h"
#include "base/system.h"
#include "core/election.h"
#include "core/group.h"
#include "net/admission.h"
#include "net/contact_lock.h"
#include "net/succession.h"
#include "server/status.h"

#include <errno.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define ANSWER_NS (2 * DIO_SECOND_NS)

struct membership {
    const char *contact_path;
    struct dio_contact contact; /* until entered */
    struct dio_credentials credentials;
    struct dio_contact_lock *lock; /* until entered */
    const char *address;
    struct status_snapshot *snapshot;
    struct dio_queue *main;
    int stop_event; /* -1 without a thread */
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
    *membership = (struct membership){contact_path, .stop_event = -1};
    if (dio_contact_lock(contact_path, &membership->lock) != 0 ||
        inherit(membership, join, report) != 0)
        membership_give_up(membership, 2);
    return membership;
}

void membership_give_up(struct membership *membership, int status)
{
    dio_contact_unlock(membership->lock);
    dio_die(status);
}

const struct dio_credentials *membership_credentials(const struct membership *membership)
{
    return &membership->credentials;
}

static bool report_to_master(struct membership *membership, struct dio_channel *master)
{
    struct dio_message message = {DIO_REPORT, .text = membership->address,
                                  .report = status_snapshot_read(membership->snapshot).report};
    if (dio_channel_ask(master, &message, dio_now_ns() + ANSWER_NS) != 0 ||
        message.type != DIO_SHED)
        return false;
    if (message.shed.clients > 0)
        mailbox_post(membership->main,
                     (struct envelope){.kind = ENVELOPE_SHED, .message = message});
    return true;
}

static void try_candidate(struct membership *membership, struct dio_election *election,
                          struct dio_channel *master)
{
    struct dio_contact contact;
    dio_contact_read(membership->contact_path, DIO_ROLE_SERVER, &contact);
    if (dio_election_has_candidate(election, dio_contact_find(&contact, membership->address),
                                   dio_now_ns())) {
        int error = dio_call(master, contact.addresses[election->candidate].text,
                             &membership->credentials, dio_now_ns() + ANSWER_NS);
        dio_election_heard(election, !error, dio_now_ns());
    }
    dio_contact_free(&contact);
}

/* A master that dies cuts the wait short by closing its socket. */
static void *run(void *argument)
{
    struct membership *membership = argument;
    struct dio_election election = {0};
    struct dio_channel master;
    dio_channel_init(&master, -1);
    struct pollfd watched[] = {{membership->stop_event, POLLIN}, {-1, POLLIN}};
    while (!watched[0].revents) {
        bool reports = election.follows;
        if (reports)
            dio_election_heard(&election, report_to_master(membership, &master), dio_now_ns());
        else
            try_candidate(membership, &election, &master);
        if (!election.follows)
            dio_channel_close(&master);
        membership->snapshot->master = election.is_master;
        membership->snapshot->settled = election.is_master || (reports && election.follows);
        watched[1].fd = master.socket;
        dio_poll_until(watched, DIO_COUNT(watched), election.due_ns);
    }
    dio_channel_close(&master);
    return NULL;
}

void membership_enter(struct membership *membership, const char *address,
                      struct status_snapshot *snapshot, struct dio_queue *main)
{
    struct dio_contact *contact = &membership->contact;
    membership->address = address;
    membership->snapshot = snapshot;
    membership->main = main;
    if (dio_contact_find(contact, address) < contact->address_count)
        dio_contact_remove(contact, dio_contact_find(contact, address));
    snapshot->master = snapshot->settled = contact->address_count == 0;
    if (dio_contact_add(contact, address) != 0 ||
        dio_contact_publish(membership->lock, contact) != 0)
        membership_give_up(membership, 1);
    dio_contact_free(contact);
    dio_contact_unlock(membership->lock);
    if (snapshot->master) /* nobody can come before it */
        return;
    membership->stop_event = dio_must_open_event();
    membership->thread = dio_must_start_thread("group", run, membership);
}

void membership_resign(struct membership *membership)
{
    if (membership->stop_event >= 0)
        dio_event_signal(membership->stop_event);
    struct dio_contact_lock *lock;
    if (dio_contact_lock(membership->contact_path, &lock) != 0)
        return; /* the address stays, as a killed server's would */
    struct dio_contact contact;
    dio_contact_read(membership->contact_path, DIO_ROLE_SERVER, &contact);
    size_t index = dio_contact_find(&contact, membership->address);
    if (index < contact.address_count) {
        dio_contact_remove(&contact, index);
        if (dio_contact_publish(lock, &contact) != 0)
            dio_log("%s", dio_error_text());
    }
    dio_contact_free(&contact);
    dio_contact_unlock(lock);
}

void membership_free(struct membership *membership)
{
    if (membership->stop_event >= 0)
        pthread_join(membership->thread, NULL);
    dio_close(&membership->stop_event);
    free(membership);
}
