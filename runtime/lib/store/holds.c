#include "store/holds.h"

#include "base/background.h"
#include "base/clock.h"
#include "base/system.h"
#include "store/runs.h"

#define RELEASE_LAG_NS (DIO_SECOND_NS / 4) /* behind the last request of a client that has gone */

/* A series that the run writes. */
struct tenancy {
    struct dio_table_entry by_series;
    struct dio_list in_hold;
    pthread_mutex_t entering; /* over the rest, and held across calls */
    uint64_t nonce;           /* of the sign that was up when it was entered */
    struct dio_run entry;
};

struct dio_hold {
    struct dio_holds *all;
    struct dio_table_entry by_run;
    struct dio_list in_changed;

    /* Under the lock of all. */
    uint32_t users;
    atomic_uint clients; /* which may be read without it */
    struct dio_list tenancies;
    struct dio_table tenancies_by_series;

    pthread_mutex_t showing;           /* over the rest, and held across calls */
    struct dio_generation *generation; /* where it is shown, or NULL */
    struct dio_hold_sign sign;
    uint64_t term; /* of the lease, when it was shown */
};

struct client {
    struct dio_table_entry by_id;
    struct dio_list in_all;
    const void *link;
    struct dio_hold *hold;
};

struct dio_holds {
    struct dio_background keeper; /* shows what has changed */
    uint64_t renewed_generation, renewed_term;
    pthread_mutex_t lock;
    struct dio_list changed, clients;
    struct dio_table holds_by_run, clients_by_id;
};

static struct dio_stream_id key_of(uint64_t number)
{
    return (struct dio_stream_id){number};
}

/* Showing. */

static void hide(struct dio_hold *hold)
{
    if (!hold->generation)
        return;
    dio_hold_hide(&hold->generation->directory, hold->sign);
    dio_generation_leave(hold->generation);
    hold->generation = NULL;
}

static void end(struct dio_hold *hold)
{
    hide(hold);
    dio_list_each (tenancy, &hold->tenancies, struct tenancy, in_hold) {
        dio_table_remove(&hold->tenancies_by_series, &tenancy->by_series);
        free(tenancy);
    }
    free(hold);
}

static void mark(struct dio_hold *hold, bool is_ending)
{
    pthread_mutex_lock(&hold->showing);
    if (hold->generation && hold->sign.is_ending != is_ending)
        dio_hold_mark(&hold->generation->directory, &hold->sign, is_ending);
    pthread_mutex_unlock(&hold->showing);
}

static struct dio_next_round show_changes(void *context, bool is_last)
{
    (void)is_last;
    struct dio_holds *all = context;
    struct dio_hold *hold;
    pthread_mutex_lock(&all->lock);
    while ((hold = dio_list_first(&all->changed, struct dio_hold, in_changed))) {
        dio_list_remove(&hold->in_changed);
        bool is_ending = hold->clients == 0, is_over = is_ending && hold->users == 0;
        if (is_over)
            dio_table_remove(&all->holds_by_run, &hold->by_run);
        pthread_mutex_unlock(&all->lock);
        if (is_over)
            end(hold);
        else
            mark(hold, is_ending);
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

/* Who keeps a hold. */

static struct dio_hold *hold_for(struct dio_holds *all, uint64_t run)
{
    struct dio_table_entry *found = dio_table_find(&all->holds_by_run, key_of(run));
    if (found)
        return DIO_CONTAINER(found, struct dio_hold, by_run);
    struct dio_hold *hold = dio_must_allocate(sizeof *hold);
    hold->all = all;
    pthread_mutex_init(&hold->showing, NULL);
    dio_list_init(&hold->in_changed);
    dio_list_init(&hold->tenancies);
    dio_table_insert(&all->holds_by_run, &hold->by_run, key_of(run));
    return hold;
}

static struct client *find_client(struct dio_holds *all, const void *link, uint64_t id)
{
    struct dio_table_entry *entry = dio_table_find(&all->clients_by_id, key_of(id));
    for (; entry; entry = entry->next) {
        struct client *client = DIO_CONTAINER(entry, struct client, by_id);
        if (entry->key.client == id && client->link == link)
            return client;
    }
    return NULL;
}

void dio_holds_note_client(struct dio_holds *all, const void *link, uint64_t id, uint64_t run)
{
    pthread_mutex_lock(&all->lock);
    if (!find_client(all, link, id)) {
        struct client *client = dio_must_allocate(sizeof *client);
        *client = (struct client){.link = link, hold_for(all, run)};
        dio_list_init(&client->in_all);
        dio_list_move_to_end(&all->clients, &client->in_all);
        dio_table_insert(&all->clients_by_id, &client->by_id, key_of(id));
        if (client->hold->clients++ == 0)
            note_change(client->hold);
    }
    pthread_mutex_unlock(&all->lock);
}

static void release(struct dio_holds *all, struct client *client)
{
    if (--client->hold->clients == 0)
        note_change(client->hold);
    dio_table_remove(&all->clients_by_id, &client->by_id);
    dio_list_remove(&client->in_all);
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

bool dio_holds_has_client(struct dio_holds *all, const void *link, uint64_t id)
{
    pthread_mutex_lock(&all->lock);
    bool has_client = find_client(all, link, id) != NULL;
    pthread_mutex_unlock(&all->lock);
    return has_client;
}

struct dio_hold *dio_hold_take(struct dio_holds *all, uint64_t run)
{
    pthread_mutex_lock(&all->lock);
    struct dio_hold *hold = hold_for(all, run);
    hold->users++;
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
    if (--hold->users == 0 && hold->clients == 0)
        note_change(hold);
    pthread_mutex_unlock(&all->lock);
    *taken = NULL;
}

/* Entering. */

static int show_anew(struct dio_hold *hold, struct dio_generation *generation, uint64_t term)
{
    struct dio_directory *directory = &generation->directory;
    pthread_mutex_lock(&hold->all->lock);
    struct dio_hold_sign sign = {hold->by_run.key.client, dio_lease_id(directory->lease),
                                 dio_random_u64(), hold->clients == 0};
    pthread_mutex_unlock(&hold->all->lock);
    int error = dio_hold_show(directory, sign);
    if (error)
        return error;
    hide(hold);
    generation->users++;
    hold->generation = generation;
    hold->sign = sign;
    hold->term = term;
    return 0;
}

/* Others may have removed the hold of a lease that had lapsed. A new sign has a new nonce. */
static int show(struct dio_hold *hold, struct dio_generation *generation, uint64_t *nonce)
{
    pthread_mutex_lock(&hold->showing);
    uint64_t term = dio_lease_term(generation->directory.lease);
    bool is_shown = hold->generation == generation && hold->term == term;
    int error = is_shown ? 0 : show_anew(hold, generation, term);
    *nonce = hold->sign.nonce;
    pthread_mutex_unlock(&hold->showing);
    return error;
}

int dio_hold_announce(struct dio_hold *hold, struct dio_generation *generation)
{
    return show(hold, generation, &(uint64_t){0});
}

void dio_holds_renew(struct dio_holds *all, struct dio_generation *generation)
{
    uint64_t term = dio_lease_term(generation->directory.lease);
    if (generation->serial == all->renewed_generation && term == all->renewed_term)
        return;
    all->renewed_generation = generation->serial;
    all->renewed_term = term;
    dio_numbers runs = {0};
    pthread_mutex_lock(&all->lock);
    dio_list_each (client, &all->clients, struct client, in_all)
        dio_array_add(&runs, client->hold->by_run.key.client);
    pthread_mutex_unlock(&all->lock);
    for (size_t i = 0; i < runs.count; i++) {
        struct dio_hold *hold = dio_hold_take(all, runs.items[i]);
        dio_hold_announce(hold, generation);
        dio_hold_drop(&hold);
    }
    free(runs.items);
}

static struct tenancy *tenancy_for(struct dio_hold *hold, const char *series)
{
    struct dio_stream_id key = {dio_series_key(series), strlen(series)};
    pthread_mutex_lock(&hold->all->lock);
    struct dio_table_entry *found = dio_table_find(&hold->tenancies_by_series, key);
    struct tenancy *tenancy = found ? DIO_CONTAINER(found, struct tenancy, by_series)
                                    : dio_must_allocate(sizeof *tenancy);
    if (!found) {
        pthread_mutex_init(&tenancy->entering, NULL);
        dio_list_init(&tenancy->in_hold);
        dio_list_move_to_end(&hold->tenancies, &tenancy->in_hold);
        dio_table_insert(&hold->tenancies_by_series, &tenancy->by_series, key);
    }
    pthread_mutex_unlock(&hold->all->lock);
    return tenancy;
}

/* While the same sign has been up, no other run can have begun. */
static bool is_entered(const struct tenancy *tenancy, uint64_t nonce,
                       const struct dio_entrant *entrant)
{
    const struct dio_run *entry = &tenancy->entry;
    return entry->order > 0 && tenancy->nonce == nonce && !entrant->former_order &&
           (!entrant->leader ||
            (entry->leader == entrant->leader && entry->lowest_step <= entrant->step));
}

static bool keeps_clients(struct dio_hold *hold)
{
    dio_sleep_until(dio_now_ns() + RELEASE_LAG_NS);
    pthread_mutex_lock(&hold->all->lock);
    bool has_clients = hold->clients > 0;
    pthread_mutex_unlock(&hold->all->lock);
    return has_clients;
}

/* A run that has been superseded may ask to begin again, for its name may be used twice. But the
 * request may also have lain in a stopped daemon since before its client died. */
static int enter(struct dio_hold *hold, struct dio_directory *directory, const char *series,
                 struct dio_entrant entrant, struct dio_run *entry)
{
    entrant.clients = &hold->clients;
    struct dio_entrant modest = entrant;
    if (entrant.standing == DIO_ENTER_ANYWAY)
        modest.standing = DIO_ENTER_IF_NEW;
    int error = dio_tenure_enter(directory, series, modest, entry);
    if (error == DIO_ERROR_SUPERSEDED && entrant.standing == DIO_ENTER_ANYWAY &&
        keeps_clients(hold))
        return dio_tenure_enter(directory, series, entrant, entry);
    return error;
}

/* The series may have been removed or moved under the run, and nothing would then keep a rival out.
 * Gives the order of an entry that has gone, or 0. The other ranks do not wait for the look. */
static uint64_t lost_order(struct tenancy *tenancy, struct dio_catalog *catalog, const char *series)
{
    pthread_mutex_lock(&tenancy->entering);
    struct dio_run entry = tenancy->entry;
    pthread_mutex_unlock(&tenancy->entering);
    return entry.order == 0 || dio_runs_has(catalog, series, entry) ? 0 : entry.order;
}

int dio_hold_enter(struct dio_hold *hold, struct dio_generation *generation, const char *series,
                   struct dio_entrant entrant, uint64_t *order)
{
    struct tenancy *tenancy = tenancy_for(hold, series);
    if (entrant.leader)
        entrant.former_order = lost_order(tenancy, &generation->directory.catalog, series);
    pthread_mutex_lock(&tenancy->entering);
    uint64_t nonce;
    int error = show(hold, generation, &nonce);
    if (!error && !is_entered(tenancy, nonce, &entrant)) {
        error = enter(hold, &generation->directory, series, entrant, &tenancy->entry);
        tenancy->entry.order = error ? 0 : tenancy->entry.order;
        tenancy->nonce = nonce;
    }
    *order = tenancy->entry.order;
    pthread_mutex_unlock(&tenancy->entering);
    return error;
}
