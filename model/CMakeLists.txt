find_package(PkgConfig REQUIRED)
pkg_check_modules(SimGrid REQUIRED IMPORTED_TARGET simgrid>=3.32)
find_package(nlohmann_json 3 REQUIRED)
include(GNUInstallDirs)

set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion)

# Each folder uses only those before it, and runtime/core.
add_subdirectory(machine)
add_subdirectory(network)
add_subdirectory(drivers)

add_executable(dartio-model
  baseline.cpp direct_run.cpp estimate.cpp main.cpp restart.cpp results.cpp simulation.cpp steps.cpp)
target_link_libraries(dartio-model PRIVATE model_drivers nlohmann_json::nlohmann_json)
install(TARGETS dartio-model COMPONENT programs)

if(DARTIO_TESTS)
  add_subdirectory(tests)
endif()
