add_executable(model-routes routes.cpp)
target_link_libraries(model-routes PRIVATE model_machine)
