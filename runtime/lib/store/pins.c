#include "store/pins.h"

#include "base/clock.h"
#include "base/error.h"
#include "store/hidden_names.h"
#include "store/latest.h"
#include "store/runs.h"
#include "store/tenure.h"

#include <inttypes.h>
#include <stdio.h>

#define PINS DIO_RESERVED_PREFIX "/pins/"
#define PIN_LIFE_NS (120 * DIO_SECOND_NS) /* the ranks of one launch start within this */

enum {
    ATTEMPTS_MAX = 8
};

/* A pin is a symbolic link, whose text appears with its name. */
struct pin {
    uint64_t lease;
    uint64_t last_run; /* of the series, when the answer was given */
    uint64_t has_step, step;
};

struct pin_path {
    char text[sizeof PINS + 64];
};

struct own_pin {
    struct dio_list in_pins;
    struct pin_path path;
    uint64_t expires_ns;
};

struct dio_pins {
    struct dio_directory *directory;
    pthread_mutex_t lock;
    struct dio_list own;
};

static struct pin_path path_of(const char *series, uint64_t run, uint64_t at_most)
{
    struct pin_path path;
    snprintf(path.text, sizeof path.text, PINS "%016" PRIx64 "-%" PRIx64 "-%" PRIx64,
             dio_series_key(series), run, at_most);
    return path;
}

/* Gives -ENOENT for what is no pin. One whose daemon has died is removed. */
static int read_pin(struct dio_directory *directory, const char *path, struct pin *pin)
{
    char text[PATH_MAX];
    uint64_t fields[4];
    int error = dio_fs_read_symlink(directory->root, path, text);
    if (error || !dio_parse_hex_fields(text, "", fields, DIO_COUNT(fields)))
        return !error || error == -EINVAL || dio_fs_is_gone(error) ? -ENOENT : error;
    *pin = (struct pin){fields[0], fields[1], fields[2], fields[3]};
    if (dio_lease_judge(directory->lease, pin->lease, 0) != DIO_DEAD)
        return 0;
    dio_fs_unlink(directory->root, path);
    return -ENOENT;
}

static int write_pin(struct dio_pins *pins, struct pin_path path, struct pin pin)
{
    char text[80];
    snprintf(text, sizeof text, "%016" PRIx64 "-%" PRIx64 "-%" PRIx64 "-%" PRIx64, pin.lease,
             pin.last_run, pin.has_step, pin.step);
    int directory = dio_path_open_parent(pins->directory->root, path.text, true);
    int error = directory < 0 ? directory
                              : dio_fs_make_symlink(text, directory, dio_path_last_part(path.text));
    dio_fs_close(&directory);
    if (error)
        return error;
    struct own_pin *own = dio_must_allocate(sizeof *own);
    *own = (struct own_pin){.path = path, dio_now_ns() + PIN_LIFE_NS};
    dio_list_init(&own->in_pins);
    pthread_mutex_lock(&pins->lock);
    dio_list_move_to_end(&pins->own, &own->in_pins);
    pthread_mutex_unlock(&pins->lock);
    return 0;
}

struct dio_pins *dio_pins_create(struct dio_directory *directory)
{
    struct dio_pins *pins = dio_must_allocate(sizeof *pins);
    pins->directory = directory;
    pthread_mutex_init(&pins->lock, NULL);
    dio_list_init(&pins->own);
    return pins;
}

static void remove_due(struct dio_pins *pins, uint64_t due_ns)
{
    struct dio_list due;
    dio_list_init(&due);
    pthread_mutex_lock(&pins->lock);
    dio_list_each (own, &pins->own, struct own_pin, in_pins) {
        if (own->expires_ns <= due_ns)
            dio_list_move_to_end(&due, &own->in_pins);
    }
    pthread_mutex_unlock(&pins->lock);
    dio_list_each (own, &due, struct own_pin, in_pins) {
        dio_fs_unlink(pins->directory->root, own->path.text);
        free(own);
    }
}

void dio_pins_expire(struct dio_pins *pins)
{
    remove_due(pins, dio_now_ns());
}

void dio_pins_destroy(struct dio_pins *pins)
{
    remove_due(pins, DIO_NEVER);
    free(pins);
}

/* Asking. */

struct question {
    struct dio_pins *pins;
    const char *series;
    uint64_t at_most, run;
    bool is_alone;
    uint64_t last_run; /* or 0 */
};

enum {
    TRY_AGAIN = 1
};

static int ask_afresh(const struct question *question, struct dio_step *step)
{
    return dio_latest_step(&question->pins->directory->catalog, question->series, question->at_most,
                           step);
}

/* A rank may be so late that its own run has begun to write. If that has completed a step, though,
 * the run's name has been used before. */
static bool is_outdated(const struct question *question, struct pin pin, struct dio_step *step)
{
    if (question->last_run != question->run)
        return question->last_run != pin.last_run;
    return ask_afresh(question, step) == 0 && step->first.writer.run == question->run;
}

/* A pruner that had not seen the pin may have taken the step. Other ranks may have read it by then,
 * so no other will do. */
static int follow_pin(const struct question *question, struct pin pin, struct dio_step *step)
{
    if (is_outdated(question, pin, step))
        return TRY_AGAIN;
    if (!pin.has_step)
        return dio_fail_no_step(question->at_most);
    int error =
        dio_complete_step(&question->pins->directory->catalog, question->series, pin.step, step);
    if (error != -ENOENT)
        return error;
    return dio_fail(-ESTALE,
                    "step %" PRIu64 ", from which this run's ranks were to restart, has just been "
                    "removed or overwritten; launch it again",
                    pin.step);
}

static bool has_pin(const void *context)
{
    const struct question *question = context;
    const struct dio_directory *directory = question->pins->directory;
    dio_path_refresh(directory->root, DIO_RESERVED_PREFIX, directory->kind);
    dio_path_refresh(directory->root, PINS, directory->kind);
    return dio_path_exists(directory->root,
                           path_of(question->series, question->run, question->at_most).text);
}

/* A restart must not fail for want of room for a pin. */
static int ask_once(const struct question *question, struct dio_step *step)
{
    struct dio_directory *directory = question->pins->directory;
    struct pin_path path = path_of(question->series, question->run, question->at_most);
    struct pin pin;
    if (!question->is_alone && has_pin(question) && read_pin(directory, path.text, &pin) == 0) {
        int result = follow_pin(question, pin, step);
        if (result == TRY_AGAIN)
            dio_fs_unlink(directory->root, path.text);
        return result;
    }
    if (question->last_run && question->last_run != question->run)
        dio_tenure_await_commits(directory, question->series, question->last_run, has_pin,
                                 question);
    int error = ask_afresh(question, step);
    bool may_change = !error || (error == -ENOENT && question->last_run);
    if (!may_change || question->is_alone || question->last_run == question->run)
        return error;
    pin = (struct pin){dio_lease_id(directory->lease), question->last_run, !error, step->number};
    int pin_error = write_pin(question->pins, path, pin);
    return !pin_error || pin_error == -EEXIST ? TRY_AGAIN : error;
}

int dio_pinned_latest_step(struct dio_pins *pins, const char *series, uint64_t at_most,
                           uint64_t run, uint32_t ranks, struct dio_step *step)
{
    struct question question = {pins, series, at_most, run, ranks == 1};
    int result = TRY_AGAIN;
    for (int attempts = 0; result == TRY_AGAIN && attempts < ATTEMPTS_MAX; attempts++) {
        struct dio_runs runs;
        bool has_run =
            dio_runs_read(&pins->directory->catalog, series, &runs) == 0 && runs.count > 0;
        question.last_run = has_run ? dio_runs_last(runs)->run : 0;
        free(runs.items);
        result = ask_once(&question, step);
    }
    return result == TRY_AGAIN ? ask_afresh(&question, step) : result;
}

/* Listing. */

struct listing {
    struct dio_directory *directory;
    char prefix[20];
    uint64_t writing_run;
    dio_numbers steps;
};

static int take_pin(void *context, const char *entry)
{
    struct listing *listing = context;
    struct pin_path path;
    snprintf(path.text, sizeof path.text, PINS "%.63s", entry);
    struct pin pin;
    if (strncmp(entry, listing->prefix, strlen(listing->prefix)) != 0)
        return 0;
    int error = read_pin(listing->directory, path.text, &pin);
    if (!error && pin.has_step && pin.last_run == listing->writing_run)
        dio_array_add(&listing->steps, pin.step);
    return error == -ENOENT ? 0 : error;
}

int dio_pinned_steps(struct dio_directory *directory, const char *series, uint64_t writing_run,
                     dio_numbers *steps)
{
    struct listing listing = {directory, .writing_run = writing_run};
    snprintf(listing.prefix, sizeof listing.prefix, "%016" PRIx64, dio_series_key(series));
    dio_path_refresh(directory->root, DIO_RESERVED_PREFIX, directory->kind);
    int error = dio_fs_list(directory->root, PINS, take_pin, &listing);
    *steps = listing.steps;
    return dio_fs_is_gone(error) ? 0 : error;
}

void dio_pins_sweep(struct dio_directory *directory)
{
    struct listing listing = {directory};
    dio_fs_list(directory->root, PINS, take_pin, &listing);
    free(listing.steps.items);
}
