#include "store/latest.h"

#include "base/checksum.h"
#include "base/clock.h"
#include "base/error.h"

#include <errno.h>
#include <inttypes.h>

/* Cutting a file short leaves its directory as it was. So answers do not last, and those that are
 * cheap to find are not reused at all. */
#define ANSWER_LIFE_NS (30 * DIO_SECOND_NS)
#define CHEAP_PARTS_MAX 16

#define SEARCHES_MAX 8

/* More than the clocks of a cluster and its file system should differ by. */
#define CLOCK_SKEW_MAX_S 60

/* Of the directories that an answer came from. */
struct fingerprint {
    uint64_t hash;
    uint64_t changed_ns; /* the latest among them, by the file system's clock */
    uint64_t taken_ns;
};

static void add_directory(struct fingerprint *fingerprint, int root, const char *path)
{
    struct dio_file_status status = {0};
    int error = dio_path_status(root, path, &status);
    const uint64_t facts[] = {fingerprint->hash, (uint64_t)error, status.inode, status.changed_ns};
    fingerprint->hash = dio_checksum(facts, sizeof facts);
    fingerprint->changed_ns = dio_max(fingerprint->changed_ns, status.changed_ns);
    fingerprint->taken_ns = dio_now_ns();
}

static bool still_holds(int root, const char *series, const struct dio_latest_answer *answer)
{
    if (dio_now_ns() >= answer->trusted_until_ns)
        return false;
    struct fingerprint now = {0};
    add_directory(&now, root, series);
    for (size_t i = 0; i < answer->surveyed.count; i++)
        add_directory(&now, root, dio_step_path(series, answer->surveyed.items[i]).text);
    return now.hash == answer->fingerprint;
}

static bool ends_search(const struct dio_step *step)
{
    return dio_step_is_complete(step) || dio_step_is_in_doubt(step);
}

/* Each directory goes into the fingerprint before it is read, so a change during the search shows.
 */
static int search(struct dio_catalog *catalog, const char *series, struct dio_latest_answer *answer,
                  struct fingerprint *fingerprint)
{
    const uint64_t began_ns = dio_now_ns();
    *fingerprint = (struct fingerprint){0};
    answer->step = (struct dio_step){0};
    answer->surveyed.count = answer->parts_opened = 0;
    add_directory(fingerprint, catalog->root, series);
    dio_numbers numbers;
    int error = dio_series_list(catalog->root, series, &numbers);
    for (size_t i = numbers.count; i-- > 0 && !error && !ends_search(&answer->step);) {
        if (numbers.items[i] > answer->at_most)
            continue;
        add_directory(fingerprint, catalog->root, dio_step_path(series, numbers.items[i]).text);
        error = dio_step_judge(catalog, series, numbers.items[i], began_ns, &answer->step);
        dio_array_add(&answer->surveyed, numbers.items[i]);
        answer->parts_opened += answer->step.parts;
    }
    free(numbers.items);
    return error;
}

/* While a search works its way down, a step above it may become complete and --keep remove those
 * below. So it takes two alike to say that there is none, or that one is in doubt. */
static int search_until_sure(struct dio_catalog *catalog, const char *series,
                             struct dio_latest_answer *answer, struct fingerprint *fingerprint)
{
    uint64_t last_hash = 0;
    for (int searches = 1;; searches++) {
        int error = search(catalog, series, answer, fingerprint);
        if (error || dio_step_is_complete(&answer->step) || fingerprint->hash == last_hash ||
            searches == SEARCHES_MAX)
            return error;
        last_hash = fingerprint->hash;
    }
}

/* Timestamps are coarse: a change may leave a directory's as it was, if it comes soon after the
 * last. An answer is safe to reuse only if they were a whole tick old before the search began,
 * which shows in their age, or in having seen the same ones earlier. */
static int renew(struct dio_catalog *catalog, const char *series, struct dio_latest_answer *answer)
{
    uint64_t began_ns = dio_now_ns();
    double began_unix_s = dio_unix_time_s();
    struct fingerprint fingerprint;
    int error = search_until_sure(catalog, series, answer, &fingerprint);
    if (fingerprint.hash != answer->fingerprint)
        answer->first_seen_ns = fingerprint.taken_ns;
    answer->fingerprint = fingerprint.hash;
    bool settled = began_ns > answer->first_seen_ns + DIO_TIMESTAMP_TICK_MAX_NS ||
                   began_unix_s > (double)fingerprint.changed_ns / 1e9 + CLOCK_SKEW_MAX_S;
    bool reusable = !error && settled && answer->parts_opened > CHEAP_PARTS_MAX &&
                    !dio_step_is_in_doubt(&answer->step); /* the log may be put back */
    answer->trusted_until_ns = reusable ? dio_now_ns() + ANSWER_LIFE_NS : 0;
    return error;
}

static struct dio_latest_answer *answer_to(struct dio_latest *latest, const char *series,
                                           uint64_t at_most)
{
    uint64_t series_hash = dio_checksum(series, strlen(series));
    for (size_t i = 0; i < DIO_COUNT(latest->answers); i++) {
        if (latest->answers[i].series_hash == series_hash && latest->answers[i].at_most == at_most)
            return &latest->answers[i];
    }
    struct dio_latest_answer *oldest =
        &latest->answers[latest->questions++ % DIO_COUNT(latest->answers)];
    free(oldest->surveyed.items);
    *oldest = (struct dio_latest_answer){series_hash, at_most};
    return oldest;
}

int dio_latest_step(struct dio_latest *latest, struct dio_catalog *catalog, const char *series,
                    uint64_t at_most, struct dio_step *step)
{
    pthread_mutex_lock(&latest->lock);
    struct dio_latest_answer *answer = answer_to(latest, series, at_most);
    int error = still_holds(catalog->root, series, answer) ? 0 : renew(catalog, series, answer);
    *step = answer->step;
    pthread_mutex_unlock(&latest->lock);
    if (error || dio_step_is_complete(step))
        return error;
    if (dio_step_is_in_doubt(step))
        return dio_step_fail_in_doubt(series, step);
    if (at_most == UINT64_MAX)
        return dio_fail(-ENOENT, "the series has no complete step");
    return dio_fail(-ENOENT, "the series has no complete step up to %" PRIu64, at_most);
}

void dio_latest_free(struct dio_latest *latest)
{
    for (size_t i = 0; i < DIO_COUNT(latest->answers); i++)
        free(latest->answers[i].surveyed.items);
}
