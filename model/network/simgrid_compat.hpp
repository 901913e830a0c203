// The calls that differ between SimGrid's versions. No other file asks which version it has.
#pragma once

#include <simgrid/kernel/routing/NetZoneImpl.hpp>
#include <simgrid/s4u.hpp>
#include <simgrid/version.h>

namespace dartio
{

namespace s4u = simgrid::s4u;
namespace routing = simgrid::kernel::routing;

#if SIMGRID_VERSION_MAJOR >= 4

inline void adopt_zone(s4u::Engine &engine, routing::NetZoneImpl *zone)
{
    zone->set_parent(engine.get_netzone_root()->get_impl());
}

inline s4u::Host *add_host(s4u::NetZone *zone, const std::string &name)
{
    return zone->add_host(name, 1.0);
}

inline s4u::Link *add_link(s4u::NetZone *zone, const std::string &name, double bytes_per_s)
{
    return zone->add_link(name, bytes_per_s);
}

using CompletionSource = s4u::Comm;

#else

// The first zone makes itself the root.
inline void adopt_zone(s4u::Engine & /*engine*/, routing::NetZoneImpl * /*zone*/) {}

inline s4u::Host *add_host(s4u::NetZone *zone, const std::string &name)
{
    return zone->create_host(name, 1.0);
}

inline s4u::Link *add_link(s4u::NetZone *zone, const std::string &name, double bytes_per_s)
{
    return zone->create_link(name, bytes_per_s);
}

using CompletionSource = s4u::Activity;

#endif

} // namespace dartio
