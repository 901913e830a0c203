/* Which calls the destination asks for, given blocks that wait. */
#include "core/destination.h"
#include "unit.h"

#include <stdio.h>
#include <string.h>

static struct scratch {
    struct dio_destination *destination;
    struct dio_link link;
    struct dio_write writes[16];
    size_t write_count;
    uint64_t position;
    struct dio_job *running[16];
    size_t running_count;
    char transcript[256];
} scratch;

static void receive(struct dio_message message, struct dio_write *write)
{
    assert_int_equal(
        dio_destination_receive(scratch.destination, &scratch.link, &message, write, NULL), 0);
}

static void set_up(void)
{
    scratch = (struct scratch){dio_destination_create(0, DIO_JOBS_MAX)};
    dio_destination_link_up(&scratch.link);
    receive((struct dio_message){DIO_OPEN, .text = "file"}, NULL);
    dio_destination_job_done(scratch.destination, dio_destination_next_job(scratch.destination, 0),
                             0);
}

static void add_block(uint64_t offset_kib, uint64_t address_kib, uint32_t length_kib)
{
    struct dio_extent extent = {scratch.position, offset_kib * DIO_KIB,
                                .address = address_kib * DIO_KIB, .length = length_kib * 1024};
    scratch.position += extent.length;
    receive((struct dio_message){DIO_EXTENT, .extent = extent},
            &scratch.writes[scratch.write_count++]);
}

/* "w2" is a write of two blocks, and "s" a sync. */
static const char *start_jobs(void)
{
    char *end = scratch.transcript;
    *end = '\0';
    for (struct dio_job *job; (job = dio_destination_next_job(scratch.destination, 0));) {
        scratch.running[scratch.running_count++] = job;
        int blocks = 0;
        if (job->type == DIO_JOB_WRITE) {
            for (struct dio_write *w = DIO_CONTAINER(job, struct dio_write, job); w;
                 w = w->gathered)
                blocks++;
        }
        end += blocks ? sprintf(end, "w%d ", blocks) : sprintf(end, "s ");
    }
    return scratch.transcript;
}

static void finish(size_t index)
{
    dio_destination_job_done(scratch.destination, scratch.running[index], 0);
}

TEST(blocks_are_gathered_up_to_4_mib_but_not_with_a_ragged_end)
{
    set_up();
    for (uint64_t i = 0; i < 6; i++)
        add_block(i * 1024, 8 + i * 1024, 1024);
    add_block(6144, 8 + 6144, 1);
    assert_string_equal(start_jobs(), "w4 w2 w1 ");
    finish(0);
    for (size_t i = 0; i < 4; i++)
        assert_ptr_equal(dio_destination_next_spent(scratch.destination), &scratch.writes[i]);
    assert_null(dio_destination_next_spent(scratch.destination));
    dio_destination_destroy(scratch.destination);
}

TEST(blocks_are_not_gathered_across_a_gap_or_ahead_of_one_that_they_overwrite)
{
    set_up();
    add_block(8, 100, 4);
    add_block(0, 0, 4);
    add_block(4, 8, 4);  /* a gap in memory */
    add_block(8, 12, 4); /* overwrites the first */
    add_block(16, 16, 4);
    assert_string_equal(start_jobs(), "w1 w1 w1 ");
    finish(0);
    assert_string_equal(start_jobs(), "w1 w1 ");
    dio_destination_destroy(scratch.destination);
}

TEST(a_sync_waits_until_it_covers_as_much_as_is_being_written_and_for_nothing_else)
{
    set_up();
    for (uint64_t i = 0; i < 4; i++)
        add_block(i * 4, 0, 4);
    assert_string_equal(start_jobs(), "w1 w1 w1 w1 ");
    finish(0);
    assert_string_equal(start_jobs(), "");
    finish(1);
    assert_string_equal(start_jobs(), "s ");
    finish(4);
    finish(2);
    assert_string_equal(start_jobs(), "s ");
    finish(3);
    finish(5);
    assert_string_equal(start_jobs(), "s ");
    dio_destination_destroy(scratch.destination);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_are_gathered_up_to_4_mib_but_not_with_a_ragged_end),
        cmocka_unit_test(blocks_are_not_gathered_across_a_gap_or_ahead_of_one_that_they_overwrite),
        cmocka_unit_test(
            a_sync_waits_until_it_covers_as_much_as_is_being_written_and_for_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
