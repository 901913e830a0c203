#include "net/succession.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"
#include "net/admission.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define PROBE_NS DIO_SECOND_NS

/* A secret that others could read or have planted is no secret. */
static bool is_private(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_uid == geteuid() && (status.st_mode & 077) == 0;
}

static void probe_addresses(struct dio_inheritance *inheritance)
{
    struct dio_contact *contact = &inheritance->contact;
    for (size_t i = contact->address_count; i-- > 0;) {
        struct dio_channel channel;
        int error = dio_call(&channel, contact->addresses[i].text, &contact->credentials,
                             dio_now_ns() + PROBE_NS);
        dio_channel_close(&channel);
        inheritance->answering += !error;
        if (dio_call_found_nobody(error)) {
            dio_contact_remove(contact, i);
            inheritance->dead++;
        }
    }
}

int dio_contact_inherit(const char *path, enum dio_role role, struct dio_inheritance *inheritance)
{
    *inheritance = (struct dio_inheritance){0};
    struct dio_contact *contact = &inheritance->contact;
    int error = dio_contact_read(path, role, contact);
    if (error && error != -ENOENT)
        return dio_fail(error, "%s; remove it or choose another path", dio_error_text());
    if (!error) {
        inheritance->last_address = contact->addresses[0];
        probe_addresses(inheritance);
        if (inheritance->answering > 0 || is_private(path))
            return 0;
        dio_log("%s is not private (mode 0600), so its secret is replaced", path);
        dio_contact_free(contact);
    }
    contact->role = role;
    dio_random_fill(&contact->credentials, sizeof contact->credentials);
    return 0;
}
