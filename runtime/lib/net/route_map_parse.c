/* A route map's text. Each line is KIND NAME KEY=VALUE..., and the lines may come in any order. */
#include "base/daemon.h"
#include "base/error.h"
#include "base/options.h"
#include "base/system.h"
#include "net/route_map.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define BLANKS " \t"
#define NAME_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"

enum {
    PAIRS_MAX = 16
};

struct line {
    const char *kind, *name;
    struct {
        const char *key, *value;
    } pairs[PAIRS_MAX];
    size_t pair_count;
};

/* Cuts off the last word, and returns it. */
static char *take_last_word(char *text)
{
    char *word = dio_trim(text);
    for (char *blank; (blank = strpbrk(word, BLANKS));)
        word = blank + 1;
    if (word > text)
        word[-1] = '\0';
    return word;
}

/* A value runs up to the word before the next '=', so "rate = 10 Gb/s" is one pair. */
static int split_line(char *text, struct line *line)
{
    *line = (struct line){0};
    line->kind = strtok_r(text, BLANKS, &text);
    line->name = line->kind ? strtok_r(NULL, BLANKS, &text) : NULL;
    if (!line->name || strchr(line->name, '='))
        return line->kind ? dio_fail(-EINVAL, "write a line as KIND NAME KEY=VALUE...") : 0;
    const char *key = dio_trim(strsep(&text, "="));
    if (strpbrk(key, BLANKS) || (key[0] && !text))
        return dio_fail(-EINVAL, "'%.100s' is not KEY=VALUE", key);
    while (text) {
        char *value = strsep(&text, "=");
        const char *next_key = text ? take_last_word(value) : NULL;
        if (line->pair_count == PAIRS_MAX)
            return dio_fail(-EINVAL, "there are more than %d keys", PAIRS_MAX);
        line->pairs[line->pair_count].key = key;
        line->pairs[line->pair_count++].value = value == next_key ? "" : dio_trim(value);
        key = next_key;
    }
    return 0;
}

static int check_keys(const struct line *line)
{
    for (size_t i = 0; i < line->pair_count; i++) {
        for (size_t earlier = 0; earlier < i; earlier++) {
            if (strcasecmp(line->pairs[i].key, line->pairs[earlier].key) == 0)
                return dio_fail(-EINVAL, "%.100s is given twice", line->pairs[i].key);
        }
    }
    return 0;
}

static int copy_name(const char *text, struct dio_map_name *name)
{
    size_t length = strlen(text);
    if (length == 0 || length >= sizeof name->text || strspn(text, NAME_LETTERS) != length)
        return dio_fail(-EINVAL, "'%.100s' is no name: use up to %d letters, digits and _.-", text,
                        DIO_MAP_NAME_BYTES - 1);
    memcpy(name->text, text, length + 1);
    return 0;
}

static bool is_site_key(const char *word)
{
    return strcasecmp(word, "site") == 0;
}

static int name_anew(const struct dio_map *map, const char *text, struct dio_map_name *name)
{
    if (is_site_key(text) || dio_map_subnet(map, text) >= 0 || dio_map_host(map, text, true) >= 0 ||
        dio_map_host(map, text, false) >= 0)
        return dio_fail(-EINVAL, "the name %s is taken", text);
    return copy_name(text, name);
}

/* A site comes to be by being named. */
static int find_site(struct dio_map *map, const char *name, uint16_t *site)
{
    if (!name)
        return dio_fail(-EINVAL, "say which site it is in, with site=NAME");
    for (*site = 0; *site < map->site_count; ++*site) {
        if (strcasecmp(map->sites[*site].text, name) == 0)
            return 0;
    }
    return copy_name(name, &map->sites[map->site_count++]);
}

static int set_options(const struct line *line, const struct dio_option *options)
{
    int error = 0;
    for (size_t i = 0; i < line->pair_count && !error; i++) {
        const struct dio_option *option = dio_option_find(options, line->pairs[i].key);
        error = option ? dio_option_set(option, option->name, line->pairs[i].value) : -EINVAL;
    }
    return error;
}

static int add_subnet(struct dio_map *map, const struct line *line, bool is_wan)
{
    uint16_t index = map->network.subnet_count;
    if (index == DIO_SUBNETS_MAX)
        return dio_fail(-EINVAL, "a map has at most %d subnets and wans", DIO_SUBNETS_MAX);
    struct dio_subnet *subnet = &map->network.subnets[index];
    const char *site = NULL, *range = NULL;
    uint64_t bypass = 0;
    const struct dio_option options[] = {
        {"rate", .number = &subnet->bytes_per_s, DIO_QUANTITY_BYTES_PER_S, 1, DIO_GIB << 20},
        {"latency", .number = &subnet->latency_ns, DIO_QUANTITY_NANOSECONDS, 0, 60 * DIO_SECOND_NS},
        {"bypass", .number = &bypass,
         .choices = (const char *[]){"no", "yes", "false", "true", NULL}},
        {is_wan ? NULL : "site", .text = &site}, /* a wan's keys end here */
        {"range", .text = &range},
        {NULL},
    };
    int error = name_anew(map, line->name, &map->subnets[index]);
    error = error ? error : set_options(line, options);
    if (!error && subnet->bytes_per_s == 0)
        error = dio_fail(-EINVAL, "give its rate, like rate=10Gbps");
    if (!error && range)
        error = dio_ip_parse_range(range, &map->ranges[index]);
    subnet->bypasses_os = bypass % 2;
    subnet->site = DIO_NO_SITE;
    map->network.subnet_count++;
    return error || is_wan ? error : find_site(map, site, &subnet->site);
}

/* A line that was copied and half changed would send one host's traffic to another. */
static int check_vacant(const struct dio_map *map, uint16_t subnet, struct dio_ip_port place)
{
    for (uint16_t other = 0; other < map->network.host_count; other++) {
        if (!dio_host_is_on(&map->network.hosts[other], subnet))
            continue;
        struct dio_ip_port taken = dio_map_place(map, (struct dio_hop){DIO_ANY, subnet, other});
        if (taken.port == place.port && dio_ip_matches(taken, place))
            return dio_fail(-EINVAL, "%s has the same address on %s", map->hosts[other].text,
                            map->subnets[subnet].text);
    }
    return 0;
}

static int attach(struct dio_map *map, uint16_t index, const char *subnet_name, const char *address)
{
    struct dio_host *host = &map->network.hosts[index];
    struct dio_ip_port place = {0};
    int subnet = dio_map_subnet(map, subnet_name);
    int error = subnet < 0 ? subnet : dio_ip_parse(address, &place);
    error = error ? error : check_vacant(map, (uint16_t)subnet, place);
    if (error)
        return error;
    uint16_t site = map->network.subnets[subnet].site;
    if (site != DIO_NO_SITE && site != host->site)
        return dio_fail(-EINVAL, "%s is a subnet of %s, not of %s; only a wan joins sites",
                        subnet_name, map->sites[site].text, map->sites[host->site].text);
    if (map->ranges[subnet].is_set && !dio_ip_is_in(place.ip, &map->ranges[subnet]))
        return dio_fail(-EINVAL, "%s is not in the range of %s", address, subnet_name);
    if (host->is_router && place.port == 0)
        return dio_fail(-EINVAL, "a router's address needs a port, like 10.0.0.1:7000");
    if (host->subnet_count == DIO_HOST_SUBNETS_MAX)
        return dio_fail(-EINVAL, "a host is on at most %d subnets", DIO_HOST_SUBNETS_MAX);
    map->places[index][host->subnet_count] = place;
    host->subnets[host->subnet_count++] = (uint16_t)subnet;
    return 0;
}

static int add_host(struct dio_map *map, const struct line *line, bool is_router)
{
    uint16_t index = map->network.host_count;
    if (index == DIO_HOSTS_MAX)
        return dio_fail(-EINVAL, "a map has at most %d routers and receivers", DIO_HOSTS_MAX);
    struct dio_host *host = &map->network.hosts[index];
    const char *site = NULL;
    for (size_t i = 0; i < line->pair_count; i++)
        site = is_site_key(line->pairs[i].key) ? line->pairs[i].value : site;
    host->is_router = is_router;
    int error = name_anew(map, line->name, &map->hosts[index]);
    error = error ? error : find_site(map, site, &host->site);
    for (size_t i = 0; i < line->pair_count && !error; i++) {
        if (!is_site_key(line->pairs[i].key))
            error = attach(map, index, line->pairs[i].key, line->pairs[i].value);
    }
    map->network.host_count++;
    if (!error && host->subnet_count < (is_router ? 2U : 1U))
        return dio_fail(-EINVAL, "give its address on %s, as SUBNET=ADDRESS",
                        is_router ? "two subnets at least" : "a subnet");
    return error;
}

/* Hosts name subnets, so they are taken in a second pass. */
static int parse_line(struct dio_map *map, char *text, bool hosts)
{
    struct line line;
    int error = split_line(strsep(&text, "#"), &line);
    error = error ? error : check_keys(&line);
    if (error || !line.kind)
        return error;
    bool is_wan = strcasecmp(line.kind, "wan") == 0;
    bool is_router = strcasecmp(line.kind, "router") == 0;
    if (is_wan || strcasecmp(line.kind, "subnet") == 0)
        return hosts ? 0 : add_subnet(map, &line, is_wan);
    if (is_router || strcasecmp(line.kind, "receiver") == 0)
        return hosts ? add_host(map, &line, is_router) : 0;
    return dio_fail(-EINVAL, "a line starts with subnet, wan, router or receiver, not '%.100s'",
                    line.kind);
}

/* Cuts off the first line, which ends in LF, CRLF or CR, and returns it. */
static char *take_first_line(char **text)
{
    char *end = strpbrk(*text, "\r\n");
    bool is_crlf = end && end[0] == '\r' && end[1] == '\n';
    char *line = strsep(text, "\r\n");
    if (is_crlf)
        ++*text;
    return line;
}

static int parse_lines(struct dio_map *map, const char *text, size_t size, bool hosts)
{
    char *copy = memcpy(dio_must_allocate(size + 1), text, size), *rest = copy;
    if (strncmp(rest, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)) == 0)
        rest += strlen(BYTE_ORDER_MARK);
    int error = 0, number = 0;
    while (rest && !error) {
        number++;
        error = parse_line(map, take_first_line(&rest), hosts);
    }
    free(copy);
    return error ? dio_fail(-EINVAL, "line %d: %s", number, dio_error_text()) : 0;
}

int dio_map_parse(const char *text, size_t size, struct dio_map *map)
{
    if (size > DIO_MAP_MAX_BYTES)
        return dio_fail(-EINVAL, "it is larger than 256 KiB");
    if (memchr(text, '\0', size))
        return dio_fail(-EINVAL, "it is not plain text; save it as UTF-8");
    memset(map, 0, sizeof *map);
    int error = parse_lines(map, text, size, false);
    error = error ? error : parse_lines(map, text, size, true);
    return error || map->network.host_count > 0
               ? error
               : dio_fail(-EINVAL, "it has no router and no receiver");
}

int dio_map_read(const char *path, struct dio_map *map)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (fd < 0)
        return dio_fail_errno("route map %s", path);
    size_t size = DIO_MAP_MAX_BYTES + 1;
    char *text = dio_must_allocate(size);
    int error = dio_read_at(fd, text, &size, 0);
    error = error ? dio_fail(error, "%s", dio_strerror(error)) : dio_map_parse(text, size, map);
    close(fd);
    free(text);
    return error ? dio_fail(error, "route map %s: %s", path, dio_error_text()) : 0;
}
