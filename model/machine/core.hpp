// The runtime's protocol core, as C++ sees it. Every decision is the core's; the model adds costs.
#pragma once

extern "C" {
#include "core/client.h"
#include "core/client_in_place.h"
#include "core/destination.h"
#include "core/direct_io.h"
#include "core/jitter.h"
#include "core/name.h"
#include "core/server.h"
#include "core/wire.h"
}

#include <cstring>
#include <memory>
#include <new>
#include <stdexcept>
#include <string>

namespace dartio
{

inline double seconds(uint64_t time_ns)
{
    return static_cast<double>(time_ns) / 1e9;
}

struct CoreDeleter {
    void operator()(dio_client *client) const { dio_client_destroy(client); }
    void operator()(dio_server *server) const { dio_server_destroy(server); }
    void operator()(dio_destination *destination) const { dio_destination_destroy(destination); }
};

template <class Machine> using Owned = std::unique_ptr<Machine, CoreDeleter>;

template <class Object> Object *allocated(Object *object)
{
    if (!object)
        throw std::bad_alloc();
    return object;
}

// Nothing fails in the model, so an error from the core ends the simulation.
inline void expect_success(int result, const char *what)
{
    if (result < 0)
        throw std::runtime_error(std::string(what) + ": " + std::strerror(-result));
}

} // namespace dartio
