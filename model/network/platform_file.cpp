#include "network/platform_file.hpp"

#include <simgrid/s4u/Engine.hpp>
#include <simgrid/s4u/Host.hpp>

#include <algorithm>
#include <cstring>

namespace dartio
{

namespace s4u = simgrid::s4u;

PlatformFile::PlatformFile(const s4u::Engine &engine, std::string path, uint32_t nodes)
    : path_(std::move(path))
{
    try {
        engine.load_platform(path_);
    } catch (const std::exception &error) {
        refuse(std::string("SimGrid cannot load it: ") + error.what());
    }
    hosts_ = engine.get_all_hosts();
    if (hosts_.size() < nodes)
        refuse("has " + std::to_string(hosts_.size()) +
               " hosts, and the clients and servers need " + std::to_string(nodes));
    std::sort(hosts_.begin(), hosts_.end(), [](const s4u::Host *a, const s4u::Host *b) {
        return strverscmp(a->get_cname(), b->get_cname()) < 0;
    });
}

void PlatformFile::check_route(Ends ends) const
{
    std::vector<s4u::Link *> links;
    double latency_s = 0;
    std::string reason;
    try {
        host(ends.from)->route_to(host(ends.to), links, &latency_s);
    } catch (const std::exception &error) {
        links.clear();
        reason = std::string(": ") + error.what();
    }
    if (links.empty())
        refuse("has no route from " + host(ends.from)->get_name() + " to " +
               host(ends.to)->get_name() + reason);
}

void PlatformFile::refuse(std::string complaint) const
{
    std::replace(complaint.begin(), complaint.end(), '\n', ' ');
    throw InputError(path_ + ": " + complaint);
}

} // namespace dartio
