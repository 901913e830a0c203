#include "net/ip.h"

#include "base/error.h"
#include "base/units.h"

#include <arpa/inet.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    IPV4_AT = 12, /* bytes into a mapped address */
};

static struct in6_addr mapped(const struct in_addr *ipv4)
{
    struct in6_addr ip = {.s6_addr = {[10] = 0xff, [11] = 0xff}};
    memcpy(ip.s6_addr + IPV4_AT, ipv4, sizeof *ipv4);
    return ip;
}

static bool parse_host(const char *host, struct in6_addr *ip)
{
    struct in_addr ipv4;
    if (inet_pton(AF_INET, host, &ipv4) != 1)
        return inet_pton(AF_INET6, host, ip) == 1;
    *ip = mapped(&ipv4);
    return true;
}

static bool is_wildcard(const struct in6_addr *ip)
{
    return IN6_IS_ADDR_UNSPECIFIED(ip) ||
           (IN6_IS_ADDR_V4MAPPED(ip) && ip->s6_addr32[IPV4_AT / 4] == INADDR_ANY);
}

int dio_ip_parse(const char *text, struct dio_ip_port *place)
{
    struct dio_endpoint_name name = {0};
    if (dio_split_address(text, &name) != 0 || !parse_host(name.host, &place->ip))
        return dio_fail(-EINVAL, "'%.100s' is not a numeric address, like 10.0.0.1:7000", text);
    if (is_wildcard(&place->ip))
        return dio_fail(-EINVAL, "nobody can dial %s; give the host's own address", name.host);
    place->port = name.port;
    return 0;
}

int dio_ip_parse_range(const char *text, struct dio_ip_range *range)
{
    char host[DIO_ADDRESS_BYTES];
    size_t length = strcspn(text, "/");
    snprintf(host, sizeof host, "%.*s", (int)length, text);
    struct dio_endpoint_name name = {0};
    uint64_t bits = 0, most_bits = strchr(host, ':') ? 128 : 32;
    if (!text[length] || dio_split_address(host, &name) != 0 || name.has_port ||
        !parse_host(name.host, &range->first) ||
        !dio_parse_quantity(text + length + 1, DIO_QUANTITY_COUNT, &bits) || bits > most_bits)
        return dio_fail(-EINVAL, "'%.100s' is not a range of addresses, like 10.1.0.0/16", text);
    range->prefix_bits = (unsigned)(128 - most_bits + bits);
    range->is_set = true;
    return 0;
}

bool dio_ip_of_socket_address(const struct sockaddr *address, struct in6_addr *ip)
{
    int family = address ? address->sa_family : AF_UNSPEC;
    if (family == AF_INET)
        *ip = mapped(&((const struct sockaddr_in *)(const void *)address)->sin_addr);
    else if (family == AF_INET6)
        *ip = ((const struct sockaddr_in6 *)(const void *)address)->sin6_addr;
    return family == AF_INET || family == AF_INET6;
}

bool dio_ip_matches(struct dio_ip_port listed, struct dio_ip_port place)
{
    return memcmp(&listed.ip, &place.ip, sizeof place.ip) == 0 &&
           (listed.port == 0 || listed.port == place.port);
}

bool dio_ip_is_in(struct in6_addr ip, const struct dio_ip_range *range)
{
    for (unsigned bit = 0; bit < range->prefix_bits; bit++) {
        if ((ip.s6_addr[bit / 8] ^ range->first.s6_addr[bit / 8]) & (0x80U >> bit % 8))
            return false;
    }
    return range->is_set;
}

struct dio_address dio_ip_format(struct dio_ip_port place)
{
    char host[INET6_ADDRSTRLEN];
    bool is_ipv4 = IN6_IS_ADDR_V4MAPPED(&place.ip);
    inet_ntop(is_ipv4 ? AF_INET : AF_INET6, place.ip.s6_addr + (is_ipv4 ? IPV4_AT : 0), host,
              sizeof host);
    struct dio_address address;
    snprintf(address.text, sizeof address.text, is_ipv4 ? "%s:%d" : "[%s]:%d", host, place.port);
    return address;
}
