add_library(model_network STATIC
  collectives.cpp events.cpp network.cpp platform_file.cpp solver.cpp uplinks.cpp)
target_link_libraries(model_network PUBLIC model_machine PRIVATE PkgConfig::SimGrid)
