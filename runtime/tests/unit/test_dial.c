/* Which routes a sender tries, and in what order, when each attempt ends as a script says. Nothing
 * is dialled. */
#include "base/error.h"
#include "net/dial.h"
#include "net/route_dialer.h"
#include "unit.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static const char map_text[] = "subnet near site=a rate=1Gbps\n"
                               "wan fast rate=100Gbps\n"
                               "wan slow rate=1Gbps\n"
                               "router main  site=a near=127.0.1.1:1 fast=127.0.2.1:1\n"
                               "router spare site=a near=127.0.1.2:1 slow=127.0.3.1:1\n"
                               "receiver far site=b fast=127.0.2.2 slow=127.0.3.2\n";

struct attempt {
    const char *relay; /* that it must be made through */
    int error;
    bool receivers_fault;
};

static struct dio_routing routing;
static const struct attempt *script;

/* Takes the place of the real one in the link. */
int dio_route_dialer_follow(const struct dio_route_dialer *course, struct dio_hop *blamed)
{
    struct attempt attempt = *script++;
    assert_non_null(attempt.relay);
    assert_string_equal(course->map->hosts[course->path.hops[0].to].text, attempt.relay);
    struct dio_hop any_to_relay = {DIO_ANY, DIO_ANY, course->path.hops[0].to};
    *blamed = attempt.receivers_fault ? course->path.hops[1] : any_to_relay;
    return attempt.error ? dio_fail(attempt.error, "%s", dio_strerror(attempt.error))
                         : memfd_create("connection", 0);
}

static int dial(uint64_t deadline_ns, const struct attempt *attempts)
{
    bool relayed;
    script = attempts;
    int socket = dio_dial(&routing, "127.0.2.2:1", 0, deadline_ns, &relayed);
    assert_null(script->relay);
    return socket < 0 ? socket : close(socket);
}

#define DIAL_BY(deadline_ns, ...) dial(deadline_ns, (const struct attempt[]){__VA_ARGS__, {NULL}})
#define DIAL(...) DIAL_BY(DIO_NEVER, __VA_ARGS__)

static int read_map(void **unused __attribute__((unused)))
{
    static char path[32];
    int fd = memfd_create("map", 0);
    dprintf(fd, "%s", map_text);
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    routing = (struct dio_routing){path, "near"};
    dio_routing_load(&routing);
    return close(fd);
}

TEST(a_relay_that_has_failed_is_tried_last)
{
    assert_int_equal(DIAL({"main"}), 0);
    assert_int_equal(DIAL({"main", -ECONNREFUSED}, {"spare"}), 0);
    assert_int_equal(DIAL({"spare"}), 0);
    assert_int_equal(DIAL({"spare", -ECONNREFUSED}, {"main"}), 0);
}

TEST(the_next_call_goes_on_where_the_deadline_fell)
{
    assert_int_equal(DIAL_BY(0, {"main", -EPERM}), -ETIMEDOUT);
    assert_int_equal(DIAL_BY(0, {"spare"}), 0);
}

TEST(a_receiver_that_starts_between_two_attempts_gets_the_best_route)
{
    assert_int_equal(DIAL({"main", -ECONNREFUSED, true}, {"spare"}, {"main"}), 0);
}

TEST(a_receiver_may_listen_at_only_its_worse_address)
{
    const struct attempt refused = {"main", -ECONNREFUSED, true};
    assert_int_equal(DIAL(refused, {"spare"}, refused, {"spare"}), 0);
}

TEST(there_is_hope_unless_every_route_refuses)
{
    assert_false(dio_dial_is_hopeless(DIAL({"main", -ECONNREFUSED, true}, {"spare", -EPERM})));
    assert_non_null(strstr(dio_error_text(), "far: Connection refused; spare: Operation not"));
    assert_false(dio_dial_is_hopeless(DIAL({"main", -EACCES}, {"spare", -ETIMEDOUT})));
    assert_true(dio_dial_is_hopeless(DIAL({"main", -EACCES}, {"spare", -EPERM})));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(a_relay_that_has_failed_is_tried_last, read_map),
        cmocka_unit_test_setup(the_next_call_goes_on_where_the_deadline_fell, read_map),
        cmocka_unit_test_setup(a_receiver_that_starts_between_two_attempts_gets_the_best_route,
                               read_map),
        cmocka_unit_test_setup(a_receiver_may_listen_at_only_its_worse_address, read_map),
        cmocka_unit_test_setup(there_is_hope_unless_every_route_refuses, read_map),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
