/* dartio-server --check. Given a destination, it checks the server that the same arguments would
 * start. Given only a contact file, it checks this node as a client of the servers there. */
#include "check/check.h"
#include "base/daemon.h"
#include "base/error.h"
#include "server/options.h"

static void check_own_fabric(struct check *check, const struct server_options *options)
{
    struct dio_address place;
    int error = server_choose_place(options, &place);
    if (error)
        check_say(check, CHECK_FIX, "fabric", "%s", dio_error_text());
    else
        check_read_here(check, options->provider, place.text, options->buffers,
                        options->block_bytes);
}

int server_check(const struct server_options *options)
{
    struct dio_pipeline *pipeline;
    if (dio_pipeline_load(options->operators.text, server_placement(options, false), &pipeline) !=
        0)
        dio_die(2);
    dio_pipeline_release(pipeline);

    struct check check = check_begin(options->timeout_ns, options->pair);
    bool has_destination =
        options->store.directory || options->discard || options->receiver_contact_path;
    bool as_client = options->contact_path && !has_destination;

    bool has_libfabric = check_providers(&check, !options->is_local && !as_client);
    check_descriptors(&check, "clients", server_clients_by_descriptors(),
                      options->max_clients == MAX_CLIENTS_DEFAULT ? 1 : options->max_clients);
    check_memory(&check, !as_client && dio_fabric_is_shm(options->provider));
    if (!as_client && check_listen(&check, &options->listen) && has_libfabric && !options->is_local)
        check_own_fabric(&check, options);
    check_directories(&check, options->store.directory, as_client ? NULL : options->contact_path);
    if (options->receiver_contact_path)
        check_receiver(&check, options->receiver_contact_path, &options->link, true);
    if (options->contact_path && (has_libfabric || options->is_local || as_client))
        check_servers(&check, options->contact_path, options->wish, as_client);
    return check_end(&check);
}
