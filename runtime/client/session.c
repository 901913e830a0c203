#include "client/session.h"

#include "base/clock.h"
#include "base/error.h"
#include "base/system.h"
#include "net/admission.h"
#include "net/unix_socket.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#define ANSWER_MAX_NS (5 * DIO_SECOND_NS)

void dio_session_init(struct dio_session *session, const struct dio_settings *settings,
                      struct dio_client_memory *memory)
{
    *session = (struct dio_session){.settings = settings, .memory = memory};
    session->failover = (struct dio_failover){settings->core.timeout_ns, dio_now_ns()};
    dio_channel_init(&session->channel, -1);
}

void dio_session_leave(struct dio_session *session, bool orderly)
{
    if (dio_memory_is_shared(session->memory))
        dio_intent_log_entrust(session->memory->in_place.log, 0);
    dio_close_on_fork_end(&session->not_inherited);
    if (orderly)
        dio_channel_close(&session->channel);
    else
        dio_channel_reset(&session->channel);
    dio_fabric_close(session->fabric);
    session->fabric = NULL;
    session->is_joined = false;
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
    struct dio_client_memory *memory = session->memory;
    int error = memory->buffer ? 0 : dio_memory_map_private(memory);
    if (!error)
        error = choose_place(session);
    if (!error)
        error = dio_fabric_open(session->provider, session->place.text, DIO_FABRIC_TARGET,
                                &session->fabric);
    if (!error)
        error = dio_fabric_expect_reader(session->fabric, reader);
    if (!error)
        error = dio_fabric_register(session->fabric, memory->buffer,
                                    dio_memory_readable_bytes(memory), &session->buffer_region);
    return error;
}

static int attach_by_fabric(struct dio_session *session, const struct dio_fabric_address *reader,
                            bool *hopeless)
{
    int error = expose_buffer(session, reader);
    *hopeless = error != 0;
    if (error)
        return error;
    struct dio_message message = {
        DIO_ATTACH, .attach = {dio_fabric_own_address(session->fabric),
                               session->buffer_region.address + session->memory->buffer_bytes,
                               session->buffer_region.key}};
    return ask(session, &message, DIO_ATTACHED, hopeless);
}

static int provide_shared_memory(struct dio_session *session)
{
    if (dio_memory_is_shared(session->memory))
        return 0;
    if (session->failover.has_joined)
        return dio_fail(-EPROTONOSUPPORT,
                        "the server at %s has --provider local, and this client began with another",
                        session->address.text);
    dio_memory_unmap(session->memory);
    return dio_memory_map_shared(session->memory, session->block_bytes);
}

/* An address is then an offset into that memory. */
static int attach_by_sharing(struct dio_session *session, bool *hopeless)
{
    int error = provide_shared_memory(session);
    *hopeless = error != 0;
    if (error)
        return error;
    const struct dio_client_memory *memory = session->memory;
    struct dio_intent_log log = memory->in_place.log;
    session->buffer_region = (struct dio_region){0};
    session->landing_region = (struct dio_region){.address = dio_memory_readable_bytes(memory)};
    struct dio_message message = {DIO_SHARE,
                                  .share = {(uint64_t)((uint8_t *)log.memory - memory->buffer),
                                            log.size_bytes, ++session->shares}};
    dio_intent_log_entrust(log, message.share.token);
    error = dio_unix_send_descriptor(session->channel.socket, memory->fd);
    if (error)
        return dio_fail(error, "cannot pass memory to %s: %s", session->address.text,
                        dio_strerror(error));
    return ask(session, &message, DIO_ATTACHED, hopeless);
}

/* `socket` may be the error from connecting. */
static int greet(struct dio_session *session, int socket, const struct dio_credentials *credentials,
                 bool assigned, struct dio_message *welcome, bool *hopeless)
{
    const struct dio_client_config *config = &session->settings->core;
    int error = dio_call_over(&session->channel, socket, session->address.text, credentials,
                              answer_deadline_ns(session));
    *hopeless = error == -EACCES || error == -EPROTONOSUPPORT || error == -EMFILE;
    *welcome = (struct dio_message){
        DIO_JOIN, .join = {config->timeout_ns, config->rank, (uint8_t)config->ack_mode, assigned}};
    return error ? error : ask(session, welcome, DIO_WELCOME, hopeless);
}

/* A local server sends its clients on to its Unix socket. */
static int greet_within_node(struct dio_session *session, const struct dio_credentials *credentials,
                             struct dio_message *welcome, bool *hopeless)
{
    bool is_near = dio_peer_is_loopback(session->channel.socket);
    dio_channel_close(&session->channel);
    int socket = dio_unix_connect(session->suggested.text);
    *hopeless = socket == -ECONNREFUSED && !is_near;
    if (*hopeless)
        return dio_fail(-EHOSTUNREACH,
                        "the server at %s has --provider local, so it serves only its own node",
                        session->address.text);
    return greet(session, socket, credentials, true, welcome, hopeless);
}

static int join(struct dio_session *session, const struct dio_credentials *credentials,
                bool assigned, bool *hopeless)
{
    struct dio_message welcome;
    int error = greet(session, dio_connect(session->address.text, answer_deadline_ns(session)),
                      credentials, assigned, &welcome, hopeless);
    if (error == -EREMOTE && dio_is_unix_address(session->suggested.text))
        error = greet_within_node(session, credentials, &welcome, hopeless);
    if (error)
        return error;
    dio_close_on_fork_begin(&session->not_inherited, session->channel.socket);
    session->block_bytes = welcome.welcome.block_bytes;
    snprintf(session->provider, sizeof session->provider, "%s", welcome.text);
    error = strcmp(session->provider, DIO_LOCAL_PROVIDER) == 0
                ? attach_by_sharing(session, hopeless)
                : attach_by_fabric(session, &welcome.welcome.address, hopeless);
    session->is_joined = !error;
    return error;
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
