#include "server/settings.h"

#include "base/clock.h"
#include "base/error.h"
#include "net/admission.h"
#include "server/status.h"

#include <errno.h>

/* A server may have libraries to load from a slow file system, and a receiver to ask. */
#define OPERATORS_ANSWER_NS (60 * DIO_SECOND_NS)

static int change_throttle(const char *address, const struct dio_credentials *credentials,
                           const struct setting_changes *changes)
{
    struct answer answer = {0};
    int error = status_query(address, credentials, &answer);
    if (error)
        return error;
    struct dio_throttle throttle = answer.status.throttle;
    if (changes->max_pulls != UNCHANGED)
        throttle.max_pulls = (uint32_t)changes->max_pulls;
    if (changes->phase_aware != UNCHANGED)
        throttle.phase_aware = changes->phase_aware % 2; /* off, on, false, true */
    if (changes->max_defer_ns != UNCHANGED)
        throttle.max_defer_ns = changes->max_defer_ns;
    return status_ask(address, credentials,
                      (struct dio_message){DIO_THROTTLE, .throttle = throttle}, &answer);
}

/* Logs what the server has against the chain, and returns the exit status for that. */
static int propose(const char *address, const struct dio_credentials *credentials,
                   const char *chain, uint8_t intent)
{
    struct dio_message message = {DIO_OPERATORS, .text = chain, .operators.intent = intent};
    struct dio_channel channel;
    int error = dio_call(&channel, address, credentials, dio_now_ns() + STATUS_ANSWER_NS);
    if (dio_call_found_nobody(error))
        return 0;
    if (error) {
        dio_log("not changed: %s", dio_error_text());
        return 1;
    }
    error = dio_channel_ask(&channel, &message, dio_now_ns() + OPERATORS_ANSWER_NS);
    int status = 1;
    if (error || message.type != DIO_VERDICT) {
        dio_log("no answer from %s: %s", address, dio_strerror(error ? error : -EPROTO));
    } else if (message.verdict.failure.error) {
        dio_log("not changed: %s: %s", address, message.text);
        status = 2;
    } else if (message.text[0]) {
        dio_log("%s has the operators, but they fail: %s", address, message.text);
    } else {
        status = 0;
    }
    dio_channel_close(&channel);
    return status;
}

/* A server that has died since it was listed is no failure, unless all have. */
static int change_each(const struct dio_contact *contact, const struct setting_changes *changes)
{
    bool any = false, failed = false;
    for (size_t i = 0; i < contact->address_count; i++) {
        const char *address = contact->addresses[i].text;
        int error = change_throttle(address, &contact->credentials, changes);
        if (error)
            dio_log("not changed: %s", dio_error_text());
        else if (changes->operators)
            failed |=
                propose(address, &contact->credentials, changes->operators, DIO_OPERATORS_USE) != 0;
        failed |= error && !dio_call_found_nobody(error);
        any |= !error;
    }
    return failed || !any;
}

/* Every server tries a chain before any takes it, so that a bad one changes nothing. */
int settings_change(const char *contact_path, const struct setting_changes *changes)
{
    struct dio_contact contact;
    int status = status_read_contact(contact_path, &contact);
    for (size_t i = 0; changes->operators && i < contact.address_count && status == 0; i++)
        status = propose(contact.addresses[i].text, &contact.credentials, changes->operators,
                         DIO_OPERATORS_TRY);
    status = status ? status : change_each(&contact, changes);
    dio_contact_free(&contact);
    return status;
}
