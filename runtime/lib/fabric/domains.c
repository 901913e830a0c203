#include "base/error.h"
#include "base/launcher.h"
#include "base/units.h"
#include "fabric/provider.h"
#include "fabric/slingshot.h"

#include <errno.h>
#include <fnmatch.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>

/* Leaves `host` empty for anything but an IP address. */
static void format_host(const struct sockaddr *address, char host[DIO_DOMAIN_NAME_BYTES])
{
    host[0] = '\0';
    if (!address || (address->sa_family != AF_INET && address->sa_family != AF_INET6))
        return;
    socklen_t size =
        address->sa_family == AF_INET ? sizeof(struct sockaddr_in) : sizeof(struct sockaddr_in6);
    getnameinfo(address, size, host, DIO_DOMAIN_NAME_BYTES, NULL, 0, NI_NUMERICHOST);
}

static struct dio_domain describe(const struct fi_info *info)
{
    struct dio_domain domain = {0};
    snprintf(domain.name, sizeof domain.name, "%s", info->domain_attr->name);
    if (info->addr_format == FI_SOCKADDR || info->addr_format == FI_SOCKADDR_IN ||
        info->addr_format == FI_SOCKADDR_IN6)
        format_host(info->src_addr, domain.host);
    return domain;
}

static const char *place_of(const struct dio_domain *domain)
{
    return domain->host[0] ? domain->host : domain->name;
}

static bool has_ipv4(const struct dio_domain *domain)
{
    return domain->host[0] && !strchr(domain->host, ':');
}

/* A provider lists a domain once for each address and set of features. Kept are its IPv4 addresses
 * or else its first entry, so that all nodes come to the same kind of address. */
static bool is_redundant(const struct dio_domain *domain, const struct fi_info *own,
                         const struct fi_info *infos)
{
    bool earlier = true;
    for (const struct fi_info *info = infos; info; info = info->next) {
        struct dio_domain other = describe(info);
        earlier &= info != own;
        if (strcmp(other.name, domain->name) != 0)
            continue;
        if (has_ipv4(domain) ? earlier && strcmp(other.host, domain->host) == 0
                             : earlier || has_ipv4(&other))
            return true;
    }
    return false;
}

static void name_interfaces(struct dio_domains *domains)
{
    struct ifaddrs *interfaces;
    if (getifaddrs(&interfaces) != 0)
        return;
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        char host[DIO_DOMAIN_NAME_BYTES];
        format_host(interface->ifa_addr, host);
        for (size_t i = 0; host[0] && i < domains->count; i++) {
            if (strcmp(domains->each[i].host, host) == 0)
                snprintf(domains->each[i].interface, DIO_DOMAIN_NAME_BYTES, "%s",
                         interface->ifa_name);
        }
    }
    freeifaddrs(interfaces);
}

int dio_fabric_list_domains(const char *provider, enum dio_fabric_side side,
                            struct dio_domains *domains)
{
    struct fi_info *infos = NULL;
    dio_provider_lock();
    int error = dio_provider_list(provider, "", side, &infos);
    dio_provider_unlock();
    domains->count = 0;
    for (struct fi_info *info = infos; info && domains->count < DIO_DOMAINS_MAX;
         info = info->next) {
        struct dio_domain domain = describe(info);
        domain.vni = dio_quirks_of(provider)->has_vni ? dio_slingshot_vni(info) : 0;
        if (!is_redundant(&domain, info, infos))
            domains->each[domains->count++] = domain;
    }
    name_interfaces(domains);
    return error;
}

int dio_provider_find(const char *name, const char *place, enum dio_fabric_side side,
                      struct fi_info **info)
{
    enum dio_addressing addressing = dio_quirks_of(name)->addressing;
    int error = dio_provider_list(name, addressing == DIO_AT_ANY_IP ? place : "", side, info);
    if (error || addressing != DIO_AT_DOMAIN)
        return error;
    for (; *info; *info = (*info)->next) {
        struct dio_domain domain = describe(*info);
        if (strcmp(place_of(&domain), place) == 0)
            return 0;
    }
    return dio_fail(-ENODEV, "the provider %s has no domain at %s", name, place);
}

static bool grants(const struct dio_domain *domain, struct dio_fabric_wish wish)
{
    return (!wish.domain || fnmatch(wish.domain, domain->name, 0) == 0) &&
           (!wish.interface ||
            (domain->interface[0] && fnmatch(wish.interface, domain->interface, 0) == 0));
}

static int refuse_wish(const char *provider, struct dio_fabric_wish wish,
                       const struct dio_domains *domains)
{
    dio_fail(-ENODEV, "the provider %s has no domain", provider);
    if (wish.domain)
        dio_fail(-ENODEV, "%s '%s'", dio_error_text(), wish.domain);
    if (wish.interface)
        dio_fail(-ENODEV, "%s on the interface '%s'", dio_error_text(), wish.interface);
    for (size_t i = 0; i < domains->count; i++) {
        const struct dio_domain *domain = &domains->each[i];
        dio_fail(-ENODEV, "%s%s %s (%s)", dio_error_text(), i == 0 ? "; it has" : ",", domain->name,
                 domain->interface[0] ? domain->interface : "no interface");
    }
    return -ENODEV;
}

/* NULL if nothing grants the wish. */
static const struct dio_domain *take_turn(const struct dio_domains *domains,
                                          struct dio_fabric_wish wish)
{
    const struct dio_domain *granting[DIO_DOMAINS_MAX];
    size_t count = 0;
    for (size_t i = 0; i < domains->count; i++) {
        if (grants(&domains->each[i], wish))
            granting[count++] = &domains->each[i];
    }
    return count ? granting[dio_launcher_local_rank() % count] : NULL;
}

/* NICs with IP addresses may be on separate networks, so those are not shared out unasked. */
static const struct dio_domain *default_domain(const struct dio_domains *domains,
                                               const char *control_host)
{
    for (size_t i = 0; i < domains->count; i++) {
        if (strcmp(domains->each[i].host, control_host) == 0)
            return &domains->each[i];
    }
    return domains->each[0].host[0] ? domains->each
                                    : take_turn(domains, (struct dio_fabric_wish){0});
}

int dio_fabric_choose_place(const char *provider, struct dio_fabric_wish wish,
                            const char *control_host, enum dio_fabric_side side,
                            struct dio_address *place)
{
    const struct dio_quirks *quirks = dio_quirks_of(provider);
    bool has_wish = wish.interface || wish.domain;
    bool is_shm = quirks->addressing == DIO_AT_DEV_SHM;
    snprintf(place->text, sizeof place->text, "%s", is_shm ? "/dev/shm" : control_host);
    if (is_shm || (quirks->addressing == DIO_AT_ANY_IP && !has_wish))
        return 0;
    if (has_wish && quirks->domain_chooser)
        return dio_fail(-ENODEV, "the provider %s takes no interface or domain; set %s instead",
                        provider, quirks->domain_chooser);
    struct dio_domains domains = {0};
    int error = dio_fabric_list_domains(provider, side, &domains);
    if (error)
        return error;
    const struct dio_domain *chosen =
        has_wish ? take_turn(&domains, wish) : default_domain(&domains, control_host);
    if (!chosen)
        return refuse_wish(provider, wish, &domains);
    snprintf(place->text, sizeof place->text, "%s", place_of(chosen));
    return 0;
}

int dio_fabric_check_block_size(const char *provider, const char *place, uint64_t block_bytes)
{
    struct fi_info *info;
    dio_provider_lock();
    int error = dio_provider_find(provider, place, DIO_FABRIC_READER, &info);
    dio_provider_unlock();
    if (error || block_bytes <= info->ep_attr->max_msg_size)
        return error;
    return dio_fail(-EMSGSIZE, "the provider %s reads at most %s at once; lower --buffer-size",
                    provider,
                    dio_format_quantity(info->ep_attr->max_msg_size, DIO_QUANTITY_BYTES).text);
}

const char *dio_fabric_known_provider(size_t index)
{
    return dio_quirks_table[index].name;
}

bool dio_fabric_is_shm(const char *provider)
{
    return dio_quirks_of(provider)->addressing == DIO_AT_DEV_SHM;
}

int dio_fabric_advise(const char *provider, int error)
{
    const char *advice = dio_quirks_of(provider)->advice;
    return error && advice ? dio_fail(error, "%s; %s", dio_error_text(), advice) : error;
}
