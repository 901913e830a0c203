#include "core/series.h"

#include <string.h>

bool dio_parse_step_number(const char *text, size_t length, uint64_t *number)
{
    *number = 0;
    for (size_t i = 0; i < length; i++) {
        uint64_t digit = (uint64_t)(text[i] - '0');
        if (digit > 9 || *number > (UINT64_MAX - digit) / 10)
            return false;
        *number = *number * 10 + digit;
    }
    return length == 1 || (length > 1 && text[0] != '0');
}

/* Takes "/NUMBER" off the end of the first `*length` bytes of `name`. */
static bool take_number(const char *name, size_t *length, uint64_t *number)
{
    size_t end = *length, start = end;
    while (start > 0 && name[start - 1] != '/')
        start--;
    *length = start - 1;
    return start > 1 && dio_parse_step_number(name + start, end - start, number);
}

bool dio_parse_step_name(const char *name, const struct dio_commit *commit,
                         struct dio_step_name *parsed)
{
    uint64_t named_rank;
    parsed->series_length = strlen(name);
    return commit->writers > 0 && take_number(name, &parsed->series_length, &named_rank) &&
           named_rank == commit->rank && take_number(name, &parsed->series_length, &parsed->step);
}

void dio_step_add(struct dio_step *step, const struct dio_provenance *part)
{
    if (step->parts++ == 0)
        step->first = *part;
    step->unix_time_ns = dio_max(step->unix_time_ns, part->unix_time_ns);
    const struct dio_commit *first = &step->first.commit;
    if (part->commit.run != first->run || part->commit.writers != first->writers ||
        part->directory != step->first.directory || part->commit.rank >= first->writers)
        return;
    step->matching++;
    step->size_bytes += part->commit.size_bytes;
}

/* The matching parts have distinct ranks below `writers`, so counting them is enough. Whatever a
 * larger run left at higher ranks is beside the point. */
bool dio_step_is_complete(const struct dio_step *step)
{
    return step->matching > 0 && step->matching == step->first.commit.writers;
}

bool dio_step_is_undecided(const struct dio_step *step, uint64_t remaining)
{
    if (step->parts == 0)
        return true;
    return step->first.commit.rank == 0 && step->matching == step->parts &&
           !dio_step_is_complete(step) && step->matching + remaining >= step->first.commit.writers;
}

/* One client's streams are numbered as it opens them, which holds even if their commits overtake
 * each other. Between clients there are only the daemons' clocks to go by. */
static bool was_written_after(const struct dio_step *step, const struct dio_step *other)
{
    if (other->matching == other->parts && step->first.stream.client == other->first.stream.client)
        return (int64_t)(step->first.stream.serial - other->first.stream.serial) > 0;
    return step->unix_time_ns > other->unix_time_ns;
}

/* A higher number is not enough. A run that has gone back to an old step would lose each new one
 * at once to the higher steps of the run before it. */
bool dio_step_is_expired(const struct dio_step *steps, size_t count, size_t index, uint64_t keep)
{
    uint64_t successors = 0;
    for (size_t i = index + 1; i < count && successors < keep; i++)
        successors +=
            dio_step_is_complete(&steps[i]) && was_written_after(&steps[i], &steps[index]);
    return keep > 0 && successors == keep;
}
