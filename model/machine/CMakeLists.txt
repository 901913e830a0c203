add_library(model_machine STATIC
  coarse.cpp plan.cpp sample.cpp scenario.cpp scenario_reader.cpp topology.cpp traffic.cpp)
target_include_directories(model_machine PUBLIC ..)
target_link_libraries(model_machine PUBLIC dartio_core PRIVATE nlohmann_json::nlohmann_json)
