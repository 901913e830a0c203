#include "fabric/slingshot.h"

#include "base/environment.h"
#include "base/error.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* As in fi_cxi(7). Its header is installed only with the provider. */
struct cxi_auth_key {
    uint32_t svc_id;
    uint16_t vni;
};

/* These work on comma-separated lists, of which NULL is the empty one. */

static const char *rest_of(const char *list)
{
    const char *comma = list ? strchr(list, ',') : NULL;
    return comma ? comma + 1 : NULL;
}

static bool starts_with_item(const char *list, const char *item)
{
    return strcspn(list, ",") == strlen(item) && strncmp(list, item, strlen(item)) == 0;
}

bool dio_slingshot_authorize(struct fi_info *info)
{
    const char *vnis = dio_getenv("SLINGSHOT_VNIS");
    const char *devices = dio_getenv("SLINGSHOT_DEVICES"),
               *services = dio_getenv("SLINGSHOT_SVC_IDS");
    if (!vnis || !devices || !services)
        return true;
    for (; devices && !starts_with_item(devices, info->domain_attr->name);
         devices = rest_of(devices))
        services = rest_of(services);
    struct cxi_auth_key *key = devices && services ? calloc(1, sizeof *key) : NULL;
    if (!key)
        return false;
    key->svc_id = (uint32_t)strtoul(services, NULL, 10);
    key->vni = (uint16_t)strtoul(rest_of(vnis) ? rest_of(vnis) : vnis, NULL, 10);
    free(info->domain_attr->auth_key);
    info->domain_attr->auth_key = (uint8_t *)key;
    info->domain_attr->auth_key_size = sizeof *key;
    return true;
}

uint16_t dio_slingshot_vni(const struct fi_info *info)
{
    const struct cxi_auth_key *key = (const void *)info->domain_attr->auth_key;
    return key ? key->vni : 0;
}

void dio_slingshot_append_vni(const struct fi_info *info, struct dio_fabric_address *address)
{
    uint16_t vni = dio_slingshot_vni(info);
    address->bytes[address->length++] = (uint8_t)vni;
    address->bytes[address->length++] = (uint8_t)(vni >> 8);
}

static unsigned appended_vni(const struct dio_fabric_address *address)
{
    return address->bytes[address->length - 2] | (unsigned)address->bytes[address->length - 1] << 8;
}

int dio_slingshot_check_reach(const struct dio_fabric_address *server,
                              const struct dio_fabric_address *client)
{
    if (appended_vni(server) == appended_vni(client))
        return 0;
    return dio_fail(-ENXIO, "SLINGSHOT_VNIS puts the client in VNI %u and the server in VNI %u%s",
                    appended_vni(client), appended_vni(server),
                    appended_vni(client) && appended_vni(server) ? "" : " (0 is the default one)");
}
