/*
 * Every rank of a restart asks for its own box of the same few variables. So the first query for a
 * variable makes a *chart* of it, with one bounding box for each *zone* of consecutive ranks, and
 * later ones look only at the parts of the zones that they touch.
 */
#include "arrays/atlas.h"

#include "base/checksum.h"
#include "base/daemon.h"

#include <pthread.h>
#include <stdlib.h>

enum {
    ZONES_MAX = 256,
    ZONE_MIN_RANKS = 32,
    CHARTS_MAX = 256,
};

struct zone {
    bool may_hold;
    bool is_bounded; /* by `hull` */
    struct dio_box hull;
};

struct chart {
    enum dio_query_kind kind;
    uint32_t key;
    uint32_t form, first_holder;
    bool is_disputed;
    uint32_t first_dissenter;
    struct zone zones[];
};

struct dio_atlas {
    struct dio_outlined_part *parts;
    uint32_t writers, zone_ranks;
    uint64_t version;

    pthread_mutex_t lock;
    struct chart *charts[CHARTS_MAX]; /* a new one takes the place of the oldest */
    uint64_t charts_made;
};

struct dio_atlas *dio_atlas_create(struct dio_outlined_part *parts, uint32_t writers)
{
    struct dio_atlas *atlas = dio_must_allocate(sizeof *atlas);
    atlas->parts = parts;
    atlas->writers = writers;
    atlas->zone_ranks = (uint32_t)dio_max(ZONE_MIN_RANKS, writers / ZONES_MAX + 1);
    for (uint32_t rank = 0; rank < writers; rank++) {
        const uint64_t words[] = {atlas->version, parts[rank].version};
        atlas->version = dio_checksum(words, sizeof words);
    }
    pthread_mutex_init(&atlas->lock, NULL);
    return atlas;
}

void dio_atlas_destroy(struct dio_atlas *atlas)
{
    if (!atlas)
        return;
    for (size_t i = 0; i < CHARTS_MAX; i++)
        free(atlas->charts[i]);
    pthread_mutex_destroy(&atlas->lock);
    free(atlas->parts);
    free(atlas);
}

static struct dio_outline_match match_part(const struct dio_outlined_part *part,
                                           const struct dio_query *query)
{
    return part->has_outline ? dio_outline_match(part->outline, part->outline_bytes, query)
                             : (struct dio_outline_match){true, .is_vague = true};
}

static void note_form(struct chart *chart, uint32_t rank, const struct dio_outline_match *match)
{
    if (match->least_form == 0 || chart->is_disputed)
        return;
    if (chart->form == 0) {
        chart->form = match->least_form;
        chart->first_holder = rank;
    }
    chart->is_disputed = match->least_form != chart->form || match->greatest_form != chart->form;
    chart->first_dissenter = rank;
}

static void widen(struct zone *zone, const struct dio_outline_match *match, uint32_t form)
{
    bool is_bounded = form != 0 && match->least_form == form && match->greatest_form == form;
    if (!zone->may_hold) {
        *zone = (struct zone){true, is_bounded, match->hull};
        return;
    }
    zone->is_bounded &= is_bounded;
    zone->hull = dio_box_hull(&zone->hull, &match->hull);
}

static struct chart *make_chart(const struct dio_atlas *atlas, const struct dio_query *query)
{
    size_t zone_count = atlas->writers / atlas->zone_ranks + 1;
    struct chart *chart = dio_must_allocate(sizeof *chart + zone_count * sizeof *chart->zones);
    chart->kind = query->kind;
    chart->key = query->key;
    const struct dio_query anywhere = {query->kind, query->key};
    for (uint32_t rank = 0; rank < atlas->writers; rank++) {
        struct dio_outline_match match = match_part(&atlas->parts[rank], &anywhere);
        note_form(chart, rank, &match);
        if (match.may_hold)
            widen(&chart->zones[rank / atlas->zone_ranks], &match, chart->form);
    }
    return chart;
}

static const struct chart *chart_for(struct dio_atlas *atlas, const struct dio_query *query)
{
    for (size_t i = 0; i < CHARTS_MAX && atlas->charts[i]; i++) {
        if (atlas->charts[i]->kind == query->kind && atlas->charts[i]->key == query->key)
            return atlas->charts[i];
    }
    struct chart **place = &atlas->charts[atlas->charts_made++ % CHARTS_MAX];
    free(*place);
    return *place = make_chart(atlas, query);
}

static struct dio_location location_of(const struct dio_atlas *atlas, uint32_t rank)
{
    return (struct dio_location){rank, atlas->parts[rank].version, atlas->parts[rank].size_bytes};
}

static void list_dissenters(const struct dio_atlas *atlas, const struct chart *chart,
                            struct dio_locations *page)
{
    if (!chart->is_disputed)
        return;
    page->dissenters[page->dissenter_count++] = location_of(atlas, chart->first_holder);
    if (chart->first_dissenter != chart->first_holder)
        page->dissenters[page->dissenter_count++] = location_of(atlas, chart->first_dissenter);
}

static void list_parts(const struct dio_atlas *atlas, const struct chart *chart,
                       const struct dio_query *query, struct dio_locations *page)
{
    uint64_t rank = query->first_rank;
    while (rank < atlas->writers && page->count < DIO_LOCATIONS_MAX) {
        const struct zone *zone = &chart->zones[rank / atlas->zone_ranks];
        if (!zone->may_hold ||
            (zone->is_bounded && !dio_query_touches(&query->region, &zone->hull))) {
            rank += atlas->zone_ranks - rank % atlas->zone_ranks;
            continue;
        }
        if (match_part(&atlas->parts[rank], query).may_hold)
            page->parts[page->count++] = location_of(atlas, (uint32_t)rank);
        rank++;
    }
    page->next_rank = (uint32_t)dio_min(rank, atlas->writers);
}

void dio_atlas_locate(struct dio_atlas *atlas, const struct dio_query *query,
                      struct dio_locations *page)
{
    *page = (struct dio_locations){atlas->version, atlas->writers};
    pthread_mutex_lock(&atlas->lock);
    const struct chart *chart = chart_for(atlas, query);
    list_dissenters(atlas, chart, page);
    list_parts(atlas, chart, query, page);
    pthread_mutex_unlock(&atlas->lock);
}
