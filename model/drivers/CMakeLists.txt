add_library(model_drivers STATIC
  activity.cpp application.cpp backlog.cpp client.cpp derived_outputs.cpp destination.cpp
  direct_writer.cpp file_system.cpp staging_server.cpp)
target_link_libraries(model_drivers PUBLIC model_network)
