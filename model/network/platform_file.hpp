#pragma once

#include "machine/topology.hpp"

#include <simgrid/forward.h>

namespace dartio
{

// A SimGrid platform file, loaded into the engine. Its hosts are the machine's nodes, in the order
// of their names, with node-9 before node-10.
class PlatformFile
{
public:
    // Throws InputError if SimGrid cannot read the file, or it has fewer hosts than `nodes`.
    PlatformFile(const simgrid::s4u::Engine &engine, std::string path, uint32_t nodes);

    simgrid::s4u::Host *host(uint32_t place) const { return hosts_[place]; }

    // Throws InputError where SimGrid would abort at the first flow.
    void check_route(Ends ends) const;

private:
    [[noreturn]] void refuse(std::string complaint) const;

    std::string path_;
    std::vector<simgrid::s4u::Host *> hosts_;
};

} // namespace dartio
