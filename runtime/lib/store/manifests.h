/* What a step's directory holds, and what its manifests say. Functions return a negative errno,
 * without a message. */
#pragma once

#include "store/catalog.h"
#include "store/hidden_names.h"

struct dio_step_listing {
    dio_numbers ranks; /* ascending */
    dio_numbers manifests;
    DIO_ARRAY(struct dio_aside) asides;
    bool has_completion, has_partials;
};

int dio_step_list(int directory, struct dio_step_listing *listing);
void dio_step_listing_free(struct dio_step_listing *listing);

/* The lowest rank without a file. */
uint64_t dio_listing_first_gap(const struct dio_step_listing *listing);

/* Zeroed, it is empty. */
struct dio_manifests {
    struct dio_step_listing listing;
    DIO_ARRAY(struct dio_seal) seals; /* by rank; one for each epoch that was sealed */
    DIO_ARRAY(struct dio_damage) damage;
    mode_t common_mode; /* the rights that all of them give */
    bool is_settled;    /* every seal is confirmed */
    bool has_secrets;   /* in another user's private manifest */
};

/* With `marked_only`, those that may hold rank 0's record. It must be freed even after a failure.
 */
int dio_manifests_read(struct dio_catalog *catalog, int directory, bool marked_only,
                       struct dio_manifests *manifests);
void dio_manifests_free(struct dio_manifests *manifests);

struct dio_seals {
    const struct dio_seal *items;
    size_t count;
};

struct dio_seals dio_manifests_of_rank(const struct dio_manifests *manifests, uint64_t rank);

typedef DIO_ARRAY(struct dio_stream_id) dio_stream_ids;

/* Clears the manifests in `listing` of these streams' records, in all their epochs. If no other
 * seal is known (`are_last`), every record of a rename goes too. */
int dio_manifests_drop(struct dio_catalog *catalog, int directory, struct dio_step_listing *listing,
                       dio_stream_ids *streams, bool are_last);
