#include "store/holds.h"

#include "base/background.h"
#include "base/system.h"
#include "store/runs.h"

struct dio_hold {
    struct dio_holds *all;
    struct dio_list in_all, in_changed;
    uint64_t run;
    uint32_t users, clients; /* under the lock of all */

    pthread_mutex_t entering;          /* over the rest, and held across calls */
    struct dio_generation *generation; /* where it is shown, or NULL */
    struct dio_hold_sign sign;
    uint64_t term;        /* of the lease, when it was entered */
    struct dio_run entry; /* of order 0 until then */
    char series[];
};

struct client {
    struct dio_table_entry by_id;
    struct dio_list in_all;
    const void *link;
    DIO_ARRAY(struct dio_hold *) holds;
};

struct dio_holds {
    struct dio_background keeper; /* shows what has changed */
    pthread_mutex_t lock;
    struct dio_list holds, changed, clients;
    struct dio_table clients_by_id;
};

/* Showing. */

static void hide(struct dio_hold *hold)
{
    if (!hold->generation)
        return;
    dio_hold_hide(&hold->generation->directory, hold->sign);
    dio_generation_leave(hold->generation);
    hold->generation = NULL;
}

/* One that is being entered is shown as it is once its user drops it. */
static void show_change(struct dio_hold *hold, bool is_ending)
{
    if (pthread_mutex_trylock(&hold->entering) != 0)
        return;
    if (hold->generation && hold->sign.is_ending != is_ending)
        dio_hold_mark(&hold->generation->directory, &hold->sign, is_ending);
    pthread_mutex_unlock(&hold->entering);
}

static struct dio_next_round show_changes(void *context, bool is_last)
{
    (void)is_last;
    struct dio_holds *all = context;
    pthread_mutex_lock(&all->lock);
    for (struct dio_hold *hold;
         (hold = dio_list_first(&all->changed, struct dio_hold, in_changed));) {
        dio_list_remove(&hold->in_changed);
        bool is_ending = hold->clients == 0, is_over = is_ending && hold->users == 0;
        if (is_over)
            dio_list_remove(&hold->in_all);
        pthread_mutex_unlock(&all->lock);
        if (is_over) {
            hide(hold);
            free(hold);
        } else {
            show_change(hold, is_ending);
        }
        pthread_mutex_lock(&all->lock);
    }
    pthread_mutex_unlock(&all->lock);
    return (struct dio_next_round){0, DIO_NEVER};
}

static void note_change(struct dio_hold *hold)
{
    dio_list_enqueue(&hold->all->changed, &hold->in_changed);
    dio_background_wake(&hold->all->keeper);
}

struct dio_holds *dio_holds_create(void)
{
    struct dio_holds *all = dio_must_allocate(sizeof *all);
    pthread_mutex_init(&all->lock, NULL);
    dio_list_init(&all->holds);
    dio_list_init(&all->changed);
    dio_list_init(&all->clients);
    dio_background_start(&all->keeper, "holds", show_changes, all);
    return all;
}

void dio_holds_destroy(struct dio_holds *all)
{
    dio_background_finish(&all->keeper);
    free(all);
}

/* Clients. */

static struct client *find_client(struct dio_holds *all, const void *link, uint64_t id)
{
    for (struct dio_table_entry *entry =
             dio_table_find(&all->clients_by_id, (struct dio_stream_id){id});
         entry; entry = entry->next) {
        struct client *client = DIO_CONTAINER(entry, struct client, by_id);
        if (entry->key.client == id && client->link == link)
            return client;
    }
    return NULL;
}

void dio_holds_note_client(struct dio_holds *all, const void *link, uint64_t id)
{
    pthread_mutex_lock(&all->lock);
    if (!find_client(all, link, id)) {
        struct client *client = dio_must_allocate(sizeof *client);
        client->link = link;
        dio_list_init(&client->in_all);
        dio_list_move_to_end(&all->clients, &client->in_all);
        dio_table_insert(&all->clients_by_id, &client->by_id, (struct dio_stream_id){id});
    }
    pthread_mutex_unlock(&all->lock);
}

static void release(struct dio_holds *all, struct client *client)
{
    for (size_t i = 0; i < client->holds.count; i++) {
        if (--client->holds.items[i]->clients == 0)
            note_change(client->holds.items[i]);
    }
    dio_table_remove(&all->clients_by_id, &client->by_id);
    dio_list_remove(&client->in_all);
    free(client->holds.items);
    free(client);
}

void dio_holds_release(struct dio_holds *all, const void *link, const uint64_t *id)
{
    pthread_mutex_lock(&all->lock);
    if (id) {
        struct client *client = find_client(all, link, *id);
        if (client)
            release(all, client);
    } else {
        dio_list_each (client, &all->clients, struct client, in_all) {
            if (client->link == link)
                release(all, client);
        }
    }
    pthread_mutex_unlock(&all->lock);
}

/* Holds. */

static struct dio_hold *find_or_make(struct dio_holds *all, const char *series, size_t length,
                                     uint64_t run)
{
    dio_list_each (hold, &all->holds, struct dio_hold, in_all) {
        if (hold->run == run && strncmp(hold->series, series, length) == 0 && !hold->series[length])
            return hold;
    }
    struct dio_hold *hold = dio_must_allocate(sizeof *hold + length + 1);
    *hold = (struct dio_hold){all, .run = run};
    memcpy(hold->series, series, length);
    pthread_mutex_init(&hold->entering, NULL);
    dio_list_init(&hold->in_all);
    dio_list_init(&hold->in_changed);
    return hold;
}

static void add_client(struct dio_hold *hold, struct client *client)
{
    for (size_t i = client->holds.count; i-- > 0;) {
        if (client->holds.items[i] == hold)
            return;
    }
    dio_array_add(&client->holds, hold);
    if (hold->clients++ == 0)
        note_change(hold);
}

struct dio_hold *dio_hold_take(struct dio_holds *all, const char *series, size_t series_length,
                               uint64_t run, const void *link, uint64_t client_id,
                               bool *is_connected)
{
    pthread_mutex_lock(&all->lock);
    struct dio_hold *hold = find_or_make(all, series, series_length, run);
    dio_list_move_after(&all->holds, &hold->in_all);
    hold->users++;
    struct client *client = find_client(all, link, client_id);
    if (client)
        add_client(hold, client);
    *is_connected = client != NULL;
    pthread_mutex_unlock(&all->lock);
    return hold;
}

void dio_hold_drop(struct dio_hold **taken)
{
    struct dio_hold *hold = *taken;
    if (!hold)
        return;
    struct dio_holds *all = hold->all;
    pthread_mutex_lock(&all->lock);
    if (--hold->users == 0 || hold->clients == 0)
        note_change(hold);
    pthread_mutex_unlock(&all->lock);
    *taken = NULL;
}

const char *dio_hold_series(const struct dio_hold *hold)
{
    return hold->series;
}

static bool is_entered(const struct dio_hold *hold, const struct dio_entrant *entrant)
{
    const struct dio_run *entry = &hold->entry;
    return entry->order > 0 && (!entrant->leader || (entry->leader == entrant->leader &&
                                                     entry->lowest_step <= entrant->step));
}

/* Others may have removed the hold of a lease that had lapsed. */
static int show(struct dio_hold *hold, struct dio_generation *generation)
{
    struct dio_directory *directory = &generation->directory;
    uint64_t term = dio_lease_term(directory->lease);
    if (hold->generation == generation && hold->term == term)
        return 0;
    pthread_mutex_lock(&hold->all->lock);
    struct dio_hold_sign sign = {dio_series_key(hold->series), hold->run,
                                 dio_lease_id(directory->lease), dio_random_u64(),
                                 hold->clients == 0};
    pthread_mutex_unlock(&hold->all->lock);
    int error = dio_hold_show(directory, sign);
    if (error)
        return error;
    hide(hold);
    generation->users++;
    hold->generation = generation;
    hold->sign = sign;
    hold->term = term;
    hold->entry.order = 0;
    return 0;
}

int dio_hold_enter(struct dio_hold *hold, struct dio_generation *generation,
                   struct dio_entrant entrant, uint64_t *order)
{
    pthread_mutex_lock(&hold->entering);
    int error = show(hold, generation);
    if (!error && !is_entered(hold, &entrant)) {
        error = dio_tenure_enter(&generation->directory, hold->series, entrant, &hold->entry);
        hold->entry.order = error ? 0 : hold->entry.order;
    }
    *order = hold->entry.order;
    pthread_mutex_unlock(&hold->entering);
    return error;
}
