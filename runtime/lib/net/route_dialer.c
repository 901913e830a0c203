#include "net/route_dialer.h"

#include "base/clock.h"
#include "base/error.h"
#include "net/admission.h"
#include "net/relay_secret.h"

#include <errno.h>

static struct dio_address address_of(const struct dio_route_dialer *route, struct dio_hop hop)
{
    struct dio_ip_port place = dio_map_place(route->map, hop);
    place.port = place.port ? place.port : route->receiver_port;
    return dio_ip_format(place);
}

static int be_admitted(const struct dio_route_dialer *route, struct dio_channel *channel,
                       struct dio_hop arrival)
{
    struct dio_credentials credentials;
    int error = dio_relay_secret_read(route->map_path, &credentials);
    if (error)
        return error;
    error = dio_call_over(channel, channel->socket, address_of(route, arrival).text, &credentials,
                          dio_now_ns() + DIO_HOP_PATIENCE_NS);
    if (error == -EACCES)
        return dio_fail(error, "it has another secret than %s.secret", route->map_path);
    return error;
}

/* Reads no further than the frame's end, for the next daemon's greeting comes right behind it. */
static int await_exactly(struct dio_channel *channel, uint8_t frame[DIO_FRAME_MAX_BYTES],
                         struct dio_message *message, uint64_t deadline_ns)
{
    int result = 0;
    for (uint8_t *end = frame; result == 0;) {
        result = dio_channel_receive_payload(channel, &end, &(size_t){1});
        if (result == -EAGAIN)
            result = dio_await(channel->socket, POLLIN, deadline_ns);
        else if (result == 0)
            result = dio_wire_decode(frame, (size_t)(end - frame), message);
    }
    return result < 0 ? result : 0;
}

/* Has the relay at the end of the connection take the hop. Once it has answered, a failure is no
 * longer its own. */
static int extend(const struct dio_route_dialer *route, struct dio_channel *channel,
                  struct dio_hop hop, struct dio_hop *blamed)
{
    struct dio_address next = address_of(route, hop);
    struct dio_message message = {DIO_RELAY, .text = next.text};
    uint8_t frame[DIO_FRAME_MAX_BYTES];
    uint64_t deadline_ns = dio_now_ns() + 2 * DIO_HOP_PATIENCE_NS;
    int error = dio_channel_send(channel, &message, deadline_ns);
    error = error ? error : await_exactly(channel, frame, &message, deadline_ns);
    if (!error && message.type != DIO_RELAYED)
        error = -EPROTO;
    if (error)
        return dio_fail(error, "no answer: %s", dio_strerror(error));
    if (!message.failure.error)
        return 0;
    *blamed = hop;
    return dio_fail(message.failure.error, "%s says: %s", route->map->hosts[hop.from].text,
                    message.text);
}

/* Returns the socket, which now leads over the path's hop `index` as well, or closes it. */
static int pass_relay(const struct dio_route_dialer *route, int socket, size_t index,
                      struct dio_hop *blamed)
{
    struct dio_hop arrival = route->path.hops[index - 1];
    struct dio_channel channel;
    dio_channel_init(&channel, socket);
    *blamed = (struct dio_hop){DIO_ANY, DIO_ANY, arrival.to};
    int error = be_admitted(route, &channel, arrival);
    error = error ? error : extend(route, &channel, route->path.hops[index], blamed);
    if (!error)
        channel.socket = -1; /* so that only its buffers go */
    dio_channel_reset(&channel);
    return error ? error : socket;
}

int dio_route_dialer_follow(const struct dio_route_dialer *route, struct dio_hop *blamed)
{
    *blamed = route->path.hops[0];
    int socket = dio_connect_buffered(address_of(route, *blamed).text, route->buffer_bytes,
                                      dio_now_ns() + DIO_HOP_PATIENCE_NS);
    for (size_t index = 1; index < route->path.hop_count && socket >= 0; index++)
        socket = pass_relay(route, socket, index, blamed);
    return socket;
}
