/* A trial with each daemon of a contact file. */
#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"
#include "base/units.h"
#include "check/trial.h"
#include "client/session.h"
#include "net/admission.h"
#include "net/handshake.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#define TRIAL_BYTES (8 * DIO_MIB)

static enum verdict verdict_on(int error, bool expected)
{
    return !expected && (error == -ENOENT || dio_call_found_nobody(error)) ? CHECK_NOTE : CHECK_FIX;
}

static bool read_contact(struct check *check, const char *path, enum dio_role role, bool expected,
                         struct dio_contact *contact)
{
    int error = dio_contact_read(path, role, contact);
    if (error)
        check_say(
            check, verdict_on(error, expected), "transfer", "not tried: %s%s", dio_error_text(),
            error == -ENOENT ? "; a running daemon writes it, where this node must see it" : "");
    return !error;
}

static void report_no_entry(struct check *check, const char *address, int error, bool expected)
{
    bool unreachable = dio_call_found_nobody(error) || error == -ETIMEDOUT ||
                       error == -EHOSTUNREACH || error == -ENETUNREACH;
    const char *advice = "; start it, or look at its --listen, the route and firewalls";
    if (check_is_loopback(address))
        advice = "; start it, or if it is on another node, give it --listen INTERFACE";
    check_say(check, verdict_on(error, expected), "transfer", "%s%s", dio_error_text(),
              unreachable ? advice : "");
}

/* `provider` is NULL for a receiver. */
static void run_and_report(struct check *check, const struct trial *trial, const char *peer,
                           const char *provider)
{
    uint64_t start_ns = dio_now_ns();
    int error = trial_run(check, trial);
    if (error == -ENXIO && provider)
        dio_fabric_advise(provider, error);
    if (error == -EROFS)
        check_say(check, CHECK_NOTE, "transfer",
                  "%s: not tried, as it is fit only for a restart: %s", peer, dio_error_text());
    else if (error)
        check_say(check, CHECK_FIX, "transfer", "%s: %s", peer, dio_error_text());
    else
        check_say(check, CHECK_OK, "transfer", "%s: %s sent, verified and removed in %.0f ms", peer,
                  dio_format_quantity(trial->size_bytes, DIO_QUANTITY_BYTES).text,
                  (double)(dio_now_ns() - start_ns) / DIO_MILLISECOND_NS);
}

static void try_server(struct check *check, struct dio_session *session)
{
    uint64_t size_bytes = dio_min(dio_min(TRIAL_BYTES, session->settings->core.buffer_bytes),
                                  (uint64_t)session->block_bytes * DIO_REQUEST_WINDOW);
    check_fill(session->memory->buffer, size_bytes);
    struct trial trial = {&session->channel,    session->memory->buffer, size_bytes,
                          session->block_bytes, &session->buffer_region, session->fabric};
    char peer[3 * DIO_ADDRESS_BYTES];
    snprintf(peer, sizeof peer, "the server at %s, over %s from %s", session->address.text,
             session->provider, session->fabric ? session->place.text : "shared memory");
    run_and_report(check, &trial, peer, session->provider);
}

static void try_servers(struct check *check, const struct dio_contact *contact,
                        const struct dio_settings *settings, bool expected)
{
    struct dio_client_memory memory = {settings->core.buffer_bytes};
    for (size_t i = 0; i < contact->address_count && !check_is_interrupted(check); i++) {
        struct dio_session session;
        dio_session_init(&session, settings, &memory);
        int error = dio_session_join(&session, &contact->addresses[i], &contact->credentials);
        if (error)
            report_no_entry(check, session.address.text, error, expected);
        else
            try_server(check, &session);
        dio_session_leave(&session, true);
    }
    dio_memory_unmap(&memory);
}

/* As the application would be set up, so that a buffer too large to pin shows here. */
static int settle(const struct check *check, struct dio_fabric_wish wish,
                  struct dio_settings *settings)
{
    int error = dio_settings_parse(NULL, settings);
    if (wish.interface)
        snprintf(settings->interface, sizeof settings->interface, "%s", wish.interface);
    if (wish.domain)
        snprintf(settings->domain, sizeof settings->domain, "%s", wish.domain);
    settings->core.timeout_ns = check->timeout_ns;
    return error ? error : dio_payload_check_size(settings->core.buffer_bytes);
}

void check_servers(struct check *check, const char *contact_path, struct dio_fabric_wish wish,
                   bool expected)
{
    struct dio_contact contact;
    if (!read_contact(check, contact_path, DIO_ROLE_SERVER, expected, &contact))
        return;
    struct dio_settings settings = {0};
    if (settle(check, wish, &settings) == 0)
        try_servers(check, &contact, &settings, expected);
    else
        check_say(check, CHECK_FIX, "client", "%s", dio_error_text());
    free(settings.contact_path);
    dio_contact_free(&contact);
}

void check_receiver(struct check *check, const char *contact_path,
                    const struct dio_link_options *link, bool expected)
{
    struct dio_contact contact;
    if (!read_contact(check, contact_path, DIO_ROLE_RECEIVER, expected, &contact))
        return;
    const char *address = contact.addresses[0].text;
    uint8_t *payload = dio_payload_map(TRIAL_BYTES);
    if (payload)
        check_fill(payload, TRIAL_BYTES);
    struct dio_channel channel;
    struct dio_link_options one_stream = *link;
    one_stream.streams = 1;
    int error = payload ? dio_link_call(&channel, &one_stream, &contact, dio_random_u64(), 0,
                                        dio_now_ns() + check->timeout_ns)
                        : -ENOMEM;
    if (error) {
        report_no_entry(check, address, error, expected);
    } else {
        char peer[2 * DIO_ADDRESS_BYTES];
        snprintf(peer, sizeof peer, "the receiver at %s%s", address,
                 channel.cipher ? ", over TLS" : "");
        run_and_report(check, &(struct trial){&channel, payload, TRIAL_BYTES, DIO_MIB}, peer, NULL);
        dio_channel_close(&channel);
    }
    dio_payload_unmap(payload, TRIAL_BYTES);
    dio_contact_free(&contact);
}
