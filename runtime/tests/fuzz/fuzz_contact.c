/* The two files that say how to reach a daemon. Any bytes are refused, or give a contact or a route
 * map whose every address can be dialled. */
#include "net/contact.h"
#include "net/route_map.h"

#include <assert.h>

static void read_as_contact(const char *text, size_t size)
{
    struct dio_contact contact;
    if (dio_contact_parse(text, size, DIO_ROLE_SERVER, &contact) != 0)
        return;
    assert(contact.address_count > 0);
    for (size_t i = 0; i < contact.address_count; i++) {
        struct dio_endpoint_name name;
        assert(dio_split_address(contact.addresses[i].text, &name) == 0 && name.port > 0);
    }
    dio_contact_free(&contact);
}

/* A relay must read an address as the sender meant it. */
static void check_path(const struct dio_map *map, const struct dio_path *path)
{
    for (size_t i = 0; i < path->hop_count; i++) {
        struct dio_ip_port place = dio_map_place(map, path->hops[i]), heard;
        assert(dio_ip_parse(dio_ip_format(place).text, &heard) == 0 &&
               dio_ip_matches(place, heard));
    }
    assert(dio_map_describe(map, path).text[0]);
}

static void read_as_map(const char *text, size_t size)
{
    static struct dio_map map;
    struct dio_trip trip = {0};
    if (dio_map_parse(text, size, &map) != 0 ||
        dio_map_locate(&map, map.subnets[0].text, &trip.sender) != 0)
        return;
    trip.receiver = (uint16_t)(map.network.host_count - 1);
    struct dio_path best, next;
    if (!dio_path_find(&map.network, &trip, &best))
        return;
    check_path(&map, &best);
    assert(!dio_path_find_next(&map.network, &trip, &best, &next) || next.cost >= best.cost);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    read_as_contact((const char *)bytes, size);
    read_as_map((const char *)bytes, size);
    return 0;
}
