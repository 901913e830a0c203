// model-routes INPUT.json: a line for each rank, with the links on its way to its server.
#include "machine/topology.hpp"

#include <iostream>

int main(int argc, char **argv)
try {
    dartio::Scenario scenario = dartio::read_scenario(argc == 2 ? argv[1] : "");
    dartio::Topology topology(scenario);
    for (uint32_t rank = 0; rank < scenario.clients; rank++) {
        for (const dartio::Hop &hop : topology.path_to_server(rank))
            std::cout << hop.link << ' ';
        std::cout << '\n';
    }
} catch (const std::exception &error) {
    std::cerr << error.what() << '\n';
    return 1;
}
