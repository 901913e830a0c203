/* What libfabric offers on this node, and whether it works there. */
#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"
#include "base/units.h"
#include "check/check.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static void list_provider(struct check *check, const char *provider)
{
    struct dio_domains domains;
    if (dio_fabric_list_domains(provider, DIO_FABRIC_READER, &domains) != 0)
        check_say(check, CHECK_NOTE, "provider", "%s: not in this libfabric, or no device for it",
                  provider);
    for (size_t i = 0; i < domains.count; i++) {
        const struct dio_domain *domain = &domains.each[i];
        char detail[3 * DIO_DOMAIN_NAME_BYTES] = "";
        if (domain->host[0])
            snprintf(detail, sizeof detail, ", interface %s, address %s", domain->interface,
                     domain->host);
        else if (domain->vni)
            snprintf(detail, sizeof detail, ", VNI %u", domain->vni);
        check_say(check, CHECK_OK, "provider", "%s: domain %s%s", provider, domain->name, detail);
    }
}

bool check_providers(struct check *check, bool needs_libfabric)
{
    struct dio_fabric_library library;
    if (dio_fabric_identify(&library) != 0) {
        check_say(check, needs_libfabric ? CHECK_FIX : CHECK_NOTE, "libfabric",
                  "%s; servers and clients need 1.17 or later, installed or in LD_LIBRARY_PATH",
                  dio_error_text());
        return false;
    }
    check_say(check, CHECK_OK, "libfabric", "%u.%u, from %s", library.major, library.minor,
              library.path);
    for (size_t i = 0; dio_fabric_known_provider(i); i++)
        list_provider(check, dio_fabric_known_provider(i));
    return true;
}

struct end {
    uint8_t *memory;
    uint64_t size_bytes;
    struct dio_fabric *fabric;
    struct dio_region region;
};

static int open_end(struct end *end, const char *provider, const char *place,
                    enum dio_fabric_side side)
{
    end->memory = dio_payload_map(end->size_bytes);
    int error = end->memory ? dio_fabric_open(provider, place, side, &end->fabric) : -ENOMEM;
    return error ? error
                 : dio_fabric_register(end->fabric, end->memory, end->size_bytes, &end->region);
}

static void close_end(struct end *end)
{
    dio_fabric_close(end->fabric);
    dio_payload_unmap(end->memory, end->size_bytes);
}

/* One thread plays both ends, so it never waits for long. */
static int complete(const struct check *check, struct end *reader, struct end *target,
                    struct dio_fabric_transfer *read)
{
    uint64_t deadline_ns = dio_now_ns() + check->timeout_ns;
    int error = -EAGAIN;
    do {
        if (error == -EAGAIN)
            error = dio_fabric_start_transfer(reader->fabric, read);
        if (error && error != -EAGAIN)
            return error;
        dio_fabric_progress(target->fabric, true);
        if (dio_fabric_complete(reader->fabric, 1))
            return read->error ? dio_fail(read->error, "a read within this node failed") : 0;
    } while (dio_now_ns() < deadline_ns && !check_is_interrupted(check));
    return dio_fail(-ETIMEDOUT, "a read within this node did not complete");
}

static int read_block(const struct check *check, struct end *reader, struct end *target,
                      struct dio_fabric_transfer *read)
{
    struct dio_fabric_address reader_address = dio_fabric_own_address(reader->fabric);
    check_fill(target->memory, target->size_bytes);
    read->peer->address = dio_fabric_own_address(target->fabric);
    read->region = &reader->region;
    read->local = reader->memory;
    read->address = target->region.address;
    read->key = target->region.key;
    read->length = target->size_bytes;
    int error = dio_fabric_expect_reader(target->fabric, &reader_address);
    error = error ? error : complete(check, reader, target, read);
    if (!error && memcmp(reader->memory, target->memory, target->size_bytes) != 0)
        return dio_fail(-EBADMSG, "a read within this node gave the wrong bytes");
    if (!error)
        dio_fabric_forget(reader->fabric, read->peer);
    return error;
}

void check_read_here(struct check *check, const char *provider, const char *place, uint64_t buffers,
                     uint64_t block_bytes)
{
    struct end reader = {.size_bytes = buffers * block_bytes}, target = {.size_bytes = block_bytes};
    struct dio_fabric_peer peer = {0};
    struct dio_fabric_transfer read = {.peer =
                                           &peer}; /* the provider's until the endpoint closes */
    int error = open_end(&reader, provider, place, DIO_FABRIC_READER);
    error = error ? error : open_end(&target, provider, place, DIO_FABRIC_TARGET);
    error = error ? error : dio_fabric_advise(provider, read_block(check, &reader, &target, &read));
    if (error)
        check_say(check, CHECK_FIX, "fabric", "%s at %s: %s", provider, place, dio_error_text());
    else
        check_say(check, CHECK_OK, "fabric",
                  "%s at %s registered a pool of %s, and read a block within this node", provider,
                  place, dio_format_quantity(reader.size_bytes, DIO_QUANTITY_BYTES).text);
    close_end(&reader);
    close_end(&target);
}
