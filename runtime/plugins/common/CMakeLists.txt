add_library(dartio_plugin_common STATIC exact.c hooks.c json.c numbers.c)
target_link_libraries(dartio_plugin_common PUBLIC dartio_base m)
target_include_directories(dartio_plugin_common PUBLIC ..)
