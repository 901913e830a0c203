#include "net/link_options.h"

void dio_link_options_validate(struct dio_link_options *options)
{
    if (options->tls && options->plaintext)
        dio_exit_usage("--tls and --plaintext exclude each other");
    dio_routing_load(&options->routing);
    dio_check_socket_buffers(options->socket_buffer_bytes);
}
