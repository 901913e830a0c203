#include "client/session.h"

#include "base/clock.h"
#include "base/error.h"
#include "net/admission.h"

#include <errno.h>
#include <stdio.h>

#define ANSWER_MAX_NS (5 * DIO_SECOND_NS)

void dio_session_init(struct dio_session *session, const struct dio_settings *settings,
                      const void *buffer)
{
    *session = (struct dio_session){.settings = settings, .buffer = buffer};
    session->failover = (struct dio_failover){settings->core.timeout_ns, dio_now_ns()};
    dio_channel_init(&session->channel, -1);
}

void dio_session_leave(struct dio_session *session, bool orderly)
{
    if (orderly)
        dio_channel_close(&session->channel);
    else
        dio_channel_reset(&session->channel);
    dio_fabric_close(session->fabric);
    session->fabric = NULL;
}

static uint64_t answer_deadline_ns(const struct dio_session *session)
{
    return dio_now_ns() + dio_min(session->settings->core.timeout_ns / 4, ANSWER_MAX_NS);
}

/* Returns -EREMOTE after a redirection. Sets `hopeless` on a refusal. */
static int ask(struct dio_session *session, struct dio_message *message,
               enum dio_message_type expected, bool *hopeless)
{
    const char *address = session->address.text;
    int error = dio_channel_ask(&session->channel, message, answer_deadline_ns(session));
    if (error)
        return dio_fail(error, "no answer from %s: %s", address, dio_strerror(error));
    if (message->type == DIO_REDIRECT) {
        snprintf(session->suggested.text, sizeof session->suggested.text, "%s", message->text);
        return dio_fail(-EREMOTE, "the server at %s sent this client to %s", address,
                        message->text);
    }
    *hopeless = message->type == DIO_REFUSED && message->failure.error != 0;
    if (*hopeless)
        return dio_fail(message->failure.error, "the server at %s refused this client: %s", address,
                        message->text);
    return message->type == expected ? 0 : dio_fail(-EPROTO, "nonsense from %s", address);
}

static int choose_place(struct dio_session *session)
{
    const struct dio_settings *settings = session->settings;
    struct dio_fabric_wish wish = {settings->interface[0] ? settings->interface : NULL,
                                   settings->domain[0] ? settings->domain : NULL};
    struct dio_address host;
    int error = dio_local_host(session->channel.socket, &host);
    return error ? error
                 : dio_fabric_choose_place(session->provider, wish, host.text, DIO_FABRIC_TARGET,
                                           &session->place);
}

static int expose_buffer(struct dio_session *session, const struct dio_fabric_address *reader)
{
    int error = choose_place(session);
    if (!error)
        error = dio_fabric_open(session->provider, session->place.text, DIO_FABRIC_TARGET,
                                &session->fabric);
    if (!error)
        error = dio_fabric_expect_reader(session->fabric, reader);
    if (!error)
        error = dio_fabric_register(session->fabric, session->buffer,
                                    session->settings->core.buffer_bytes, &session->buffer_region);
    return error;
}

static int join(struct dio_session *session, const struct dio_credentials *credentials,
                bool assigned, bool *hopeless)
{
    const struct dio_client_config *config = &session->settings->core;
    int error = dio_call(&session->channel, session->address.text, credentials,
                         answer_deadline_ns(session));
    *hopeless = error == -EACCES || error == -EPROTONOSUPPORT || error == -EMFILE;
    if (error)
        return error;
    struct dio_message message = {
        DIO_JOIN, .join = {config->timeout_ns, config->rank, (uint8_t)config->ack_mode, assigned}};
    error = ask(session, &message, DIO_WELCOME, hopeless);
    if (error)
        return error;
    session->block_bytes = message.welcome.block_bytes;
    snprintf(session->provider, sizeof session->provider, "%s", message.text);
    error = expose_buffer(session, &message.welcome.address);
    *hopeless = error != 0;
    if (error)
        return error;
    message = (struct dio_message){DIO_ATTACH, .attach = dio_fabric_own_address(session->fabric)};
    return ask(session, &message, DIO_ATTACHED, hopeless);
}

int dio_session_join(struct dio_session *session, const struct dio_address *address,
                     const struct dio_credentials *credentials)
{
    bool hopeless;
    session->address = *address;
    return join(session, credentials, true, &hopeless);
}

static int join_next(struct dio_session *session, const struct dio_contact *contact, bool *hopeless)
{
    struct dio_join_target target =
        dio_failover_choose(&session->failover, contact->address_count,
                            dio_contact_find(contact, session->joined.text));
    session->address = target.index == DIO_SUGGESTED_SERVER ? session->suggested
                                                            : contact->addresses[target.index];
    int error = join(session, &contact->credentials, target.assigned, hopeless);
    if (error)
        dio_session_leave(session, true);
    else
        session->joined = session->address;
    return error;
}

int dio_session_try_join(struct dio_session *session)
{
    struct dio_contact contact;
    int error = dio_contact_read(session->settings->contact_path, DIO_ROLE_SERVER, &contact);
    bool hopeless = error != -ENOENT && error != -ESTALE;
    if (!error)
        error = join_next(session, &contact, &hopeless);
    dio_contact_free(&contact);
    enum dio_join_result result = !error              ? DIO_JOINED
                                  : hopeless          ? DIO_JOIN_REFUSED
                                  : error == -EREMOTE ? DIO_JOIN_REDIRECTED
                                                      : DIO_JOIN_FAILED;
    if (!dio_failover_tried(&session->failover, result, dio_now_ns()))
        return 0;
    return hopeless ? error : -ETIMEDOUT;
}
