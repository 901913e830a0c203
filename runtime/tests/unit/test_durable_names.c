/* Syncing a directory's entries, in a real directory that is made out to be striped over MDTs. */
#include "store/durable_names.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    MDTS = 16
};

static struct scratch {
    char path[32];
    int directory;
    struct dio_fs_mdts stripes;
    uint32_t stripes_in_reach, last_mdt;
    uint64_t random;
    unsigned directory_syncs, file_syncs[MDTS];
    int sync_error;
} scratch;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp): for the linker */
int __wrap_dio_fs_mdts_of_directory(int directory, struct dio_fs_mdts *mdts)
{
    assert_int_equal(directory, scratch.directory);
    *mdts = scratch.stripes;
    return 0;
}

int __wrap_dio_fs_mdt_of_file(int fd)
{
    assert_int_not_equal(fd, scratch.directory);
    uint64_t stripe = random_below(&scratch.random, scratch.stripes_in_reach);
    scratch.last_mdt = scratch.stripes.indices[stripe];
    return (int)scratch.last_mdt;
}

int __wrap_dio_fs_sync(int fd)
{
    if (fd == scratch.directory)
        scratch.directory_syncs++;
    else
        scratch.file_syncs[scratch.last_mdt]++;
    return scratch.sync_error;
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

static int set_up(void **state)
{
    (void)state;
    scratch = (struct scratch){"/tmp/dartio-names-XXXXXX"};
    assert_non_null(mkdtemp(scratch.path));
    scratch.directory = open(scratch.path, O_RDONLY | O_DIRECTORY);
    return 0;
}

/* Fails if anything was left behind. */
static int tear_down(void **state)
{
    (void)state;
    close(scratch.directory);
    return rmdir(scratch.path);
}

TEST(elsewhere_the_directory_is_synced_if_it_can_be)
{
    scratch.sync_error = -EINVAL;
    assert_int_equal(dio_sync_names_anywhere(scratch.directory), 0);
    scratch.sync_error = -EIO;
    assert_int_equal(dio_sync_names(scratch.directory, DIO_FS_NFS), -EIO);
    assert_int_equal(scratch.directory_syncs, 2);
    assert_int_equal(scratch.file_syncs[0], 0);
}

TEST(on_lustre_a_new_file_is_synced)
{
    assert_int_equal(dio_sync_names(scratch.directory, DIO_FS_LUSTRE), 0);
    assert_int_equal(scratch.file_syncs[0], 1);
    scratch.sync_error = -EIO;
    assert_int_equal(dio_sync_names(scratch.directory, DIO_FS_LUSTRE), -EIO);
}

TEST(each_mdt_of_a_striped_directory_is_synced_once)
{
    scratch.stripes = (struct dio_fs_mdts){6, {3, 7, 9, 3, 15, 7}};
    scratch.stripes_in_reach = 6;
    assert_int_equal(dio_sync_names(scratch.directory, DIO_FS_LUSTRE), 0);
    const unsigned expected[MDTS] = {[3] = 1, [7] = 1, [9] = 1, [15] = 1};
    assert_memory_equal(scratch.file_syncs, expected, sizeof expected);
}

TEST(an_mdt_that_no_name_reaches_is_an_error)
{
    scratch.stripes = (struct dio_fs_mdts){3, {0, 1, 2}};
    scratch.stripes_in_reach = 2;
    assert_int_equal(dio_sync_names(scratch.directory, DIO_FS_LUSTRE), -EIO);
}

#define IN_A_DIRECTORY(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        IN_A_DIRECTORY(elsewhere_the_directory_is_synced_if_it_can_be),
        IN_A_DIRECTORY(on_lustre_a_new_file_is_synced),
        IN_A_DIRECTORY(each_mdt_of_a_striped_directory_is_synced_once),
        IN_A_DIRECTORY(an_mdt_that_no_name_reaches_is_an_error),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
