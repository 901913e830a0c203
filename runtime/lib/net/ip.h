/* Numeric addresses, so that a map means the same at every site. IPv4 is kept mapped into IPv6. */
#pragma once

#include "net/socket.h"

#include <netinet/in.h>

struct dio_ip_port {
    struct in6_addr ip;
    int port;
};

/* Zeroed, it is empty. */
struct dio_ip_range {
    bool is_set;
    struct in6_addr first;
    unsigned prefix_bits;
};

/* These take "10.0.0.1[:PORT]" or "[fd00::1]:PORT", and "10.0.0.0/8". They fail with a message. */
int dio_ip_parse(const char *text, struct dio_ip_port *place);
int dio_ip_parse_range(const char *text, struct dio_ip_range *range);

bool dio_ip_of_socket_address(const struct sockaddr *address, struct in6_addr *ip);

/* A `listed` port of 0 stands for any. */
bool dio_ip_matches(struct dio_ip_port listed, struct dio_ip_port place);
bool dio_ip_is_in(struct in6_addr ip, const struct dio_ip_range *range);
struct dio_address dio_ip_format(struct dio_ip_port place);
