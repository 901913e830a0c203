/*
 * The series that a client follows (see follow.h). It states its cursor with each question for the
 * next step, and again and again while the application is busy with the last one. So the cursor
 * outlives any daemon, and the destination forgets that of a client which has died.
 */
#include "core/client_private.h"
#include "core/follow.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A server sends a heartbeat every second while it owes an answer. */
#define SILENCE_NS (2 * DIO_SECOND_NS)

struct dio_following {
    struct dio_list in_client; /* the one last asked about is the first */
    uint64_t after;
    uint64_t moved_ns, answered_ns;
    uint64_t unattended_ns; /* since when its run has been without a hold, or DIO_NEVER */
    uint64_t renewal_due_ns;
    struct dio_read renewal;
    char series[];
};

static struct dio_following *find(const struct dio_client *client, const char *series)
{
    dio_list_each (following, &client->followings, struct dio_following, in_client) {
        if (strcmp(following->series, series) == 0)
            return following;
    }
    return NULL;
}

static void stop(struct dio_client *client, struct dio_following *following)
{
    dio_client_cancel_read(client, &following->renewal);
    dio_list_remove(&following->in_client);
    client->following_count--;
    free(following->renewal.reason);
    free(following);
}

static struct dio_following *begin(struct dio_client *client, const char *series, uint64_t now_ns)
{
    struct dio_following *following = calloc(1, sizeof *following + strlen(series) + 1);
    if (!following)
        return NULL;
    if (client->following_count++ == DIO_FOLLOWED_SERIES_MAX)
        stop(client, dio_list_last(&client->followings, struct dio_following, in_client));
    dio_list_init(&following->in_client);
    memcpy(following->series, series, strlen(series) + 1);
    following->moved_ns = following->answered_ns = now_ns;
    following->unattended_ns = DIO_NEVER;
    following->renewal.stage = DIO_READ_FINISHED;
    return following;
}

void dio_followings_destroy(struct dio_client *client)
{
    dio_list_each (following, &client->followings, struct dio_following, in_client)
        stop(client, following);
}

/* Asking. */

int dio_client_ask_next_step(struct dio_client *client, struct dio_read *read, uint64_t now_ns)
{
    struct dio_following *following = find(client, read->name);
    if (!following && !(following = begin(client, read->name, now_ns)))
        return -ENOMEM;
    dio_list_move_after(&client->followings, &following->in_client);
    dio_client_cancel_read(client, &following->renewal);
    if (following->after != read->at_most)
        following->moved_ns = now_ns;
    following->after = read->at_most;
    following->renewal_due_ns = now_ns + DIO_CURSOR_RENEWAL_NS;

    uint64_t timeout_ns = client->config.timeout_ns;
    struct dio_follow *follow = &read->follow;
    follow->wait_ns = dio_min(follow->wait_ns, dio_min(DIO_FOLLOW_SLICE_NS, timeout_ns / 4));
    follow->waited_ns = now_ns - following->moved_ns;
    uint64_t absent_ns = now_ns - dio_min(now_ns, following->unattended_ns);
    follow->presumes_dead =
        follow->writers == DIO_WRITERS_EXITED || absent_ns >= dio_follow_patience_ns(timeout_ns);
    dio_client_start_read(client, read, now_ns);
    return 0;
}

bool dio_client_may_give_up_asking(const struct dio_client *client, const struct dio_read *read,
                                   uint64_t now_ns)
{
    const struct dio_following *following = find(client, read->name);
    bool is_cut_off = client->obstacle == DIO_OBSTACLE_NO_SERVER ||
                      client->obstacle == DIO_OBSTACLE_DESTINATION_DOWN ||
                      now_ns >= client->heard_ns + SILENCE_NS;
    return is_cut_off && following && now_ns - following->answered_ns < client->config.timeout_ns;
}

void dio_followings_hear(struct dio_client *client, const struct dio_read *read, uint64_t now_ns)
{
    struct dio_following *following = find(client, read->name);
    if (!following)
        return;
    following->answered_ns = now_ns;
    if (read->kind != DIO_FETCH_NEXT_STEP)
        return;
    if (read->answer.next == DIO_NEXT_FINALIZED)
        stop(client, following);
    else if (read->answer.is_unattended)
        following->unattended_ns = dio_min(following->unattended_ns, now_ns);
    else
        following->unattended_ns = DIO_NEVER;
}

/* The writers may have lost the same server or link, and need as long to come back. */
void dio_followings_interrupted(struct dio_client *client)
{
    dio_list_each (following, &client->followings, struct dio_following, in_client) {
        following->unattended_ns = DIO_NEVER;
        following->renewal_due_ns = 0;
    }
    dio_list_each (read, &client->reads, struct dio_read, in_client)
        read->follow.presumes_dead = read->follow.writers == DIO_WRITERS_EXITED;
}

/* Renewing. */

uint64_t dio_followings_deadline_ns(const struct dio_client *client)
{
    uint64_t deadline_ns = DIO_NEVER;
    dio_list_each (following, &client->followings, struct dio_following, in_client)
        deadline_ns = dio_min(deadline_ns, following->renewal_due_ns);
    return deadline_ns;
}

void dio_followings_tick(struct dio_client *client, uint64_t now_ns)
{
    dio_list_each (following, &client->followings, struct dio_following, in_client) {
        if (now_ns < following->renewal_due_ns)
            continue;
        following->renewal_due_ns = now_ns + DIO_CURSOR_RENEWAL_NS;
        if (following->renewal.stage != DIO_READ_FINISHED)
            continue;
        free(following->renewal.reason);
        following->renewal =
            (struct dio_read){DIO_FETCH_FOLLOW, following->series, .at_most = following->after};
        dio_client_start_read(client, &following->renewal, now_ns);
    }
}
