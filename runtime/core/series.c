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

bool dio_parse_part_name(const char *name, struct dio_step_name *parsed)
{
    parsed->series_length = strlen(name);
    return take_number(name, &parsed->series_length, &parsed->rank) &&
           take_number(name, &parsed->series_length, &parsed->step);
}

bool dio_parse_step_name(const char *name, const struct dio_commit *commit,
                         struct dio_step_name *parsed)
{
    return commit->writers > 0 && dio_parse_part_name(name, parsed) && parsed->rank == commit->rank;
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

static bool doubts_rank_0(const struct dio_step *step)
{
    return step->doubts.count > 0 && step->doubts.ranks[0] == 0;
}

static bool has_rank_0(const struct dio_step *step)
{
    return step->parts > 0 && step->first.commit.rank == 0;
}

/* Rank 0's part says how many writers there were. Without it, any number will do. */
void dio_step_add_doubt(struct dio_step *step, uint32_t rank)
{
    if (rank > 0 && !doubts_rank_0(step) &&
        !(has_rank_0(step) && rank < step->first.commit.writers))
        return;
    if (step->doubts.count < DIO_COUNT(step->doubts.ranks))
        step->doubts.ranks[step->doubts.count] = rank;
    step->doubts.count++;
}

/* The matching parts have distinct ranks below `writers`, so counting them is enough. Whatever a
 * larger run left at higher ranks is beside the point. */
bool dio_step_is_complete(const struct dio_step *step)
{
    return step->matching > 0 && step->matching == step->first.commit.writers;
}

bool dio_step_is_in_doubt(const struct dio_step *step)
{
    return doubts_rank_0(step) || (step->doubts.count > 0 && step->matching + step->doubts.count ==
                                                                 step->first.commit.writers);
}

bool dio_step_is_undecided(const struct dio_step *step, uint64_t remaining)
{
    if (step->parts == 0)
        return true;
    uint64_t possible = step->matching + step->doubts.count, writers = step->first.commit.writers;
    return has_rank_0(step) && step->matching == step->parts && possible < writers &&
           possible + remaining >= writers;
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
