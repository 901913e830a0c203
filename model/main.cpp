// dartio-model: simulates a scenario on the runtime's protocol core, in simulated time.
#include "simulation.hpp"

#include <iostream>

namespace
{

constexpr const char *usage =
    "usage: dartio-model INPUT.json (OUTPUT_DIR [--progress] | --estimate)";

void run(const std::vector<std::string> &arguments)
{
    std::vector<std::string> paths;
    bool show_progress = false, only_estimate = false;
    for (const std::string &argument : arguments) {
        if (argument == "--help" || argument == "-h") {
            std::cout << usage << "\n\n`dartio simulate` writes the input from a scenario file.\n";
            return;
        }
        if (argument == "--progress")
            show_progress = true;
        else if (argument == "--estimate")
            only_estimate = true;
        else if (argument.rfind("--", 0) == 0)
            throw dartio::InputError("unknown option " + argument + "; " + usage);
        else
            paths.push_back(argument);
    }
    if (paths.size() != (only_estimate ? 1 : 2))
        throw dartio::InputError(usage);
    dartio::Scenario scenario = dartio::read_scenario(paths[0]);
    if (only_estimate)
        std::cout << dartio::estimate(scenario) << '\n';
    else
        dartio::simulate(scenario, paths[1], show_progress);
}

int fail(const std::exception &error, int status)
{
    std::cerr << "dartio-model: " << error.what() << '\n';
    return status;
}

} // namespace

int main(int argc, char **argv)
{
    try {
        run({argv + 1, argv + argc});
        return 0;
    } catch (const dartio::InputError &error) {
        return fail(error, 2);
    } catch (const std::exception &error) {
        return fail(error, 1);
    }
}
