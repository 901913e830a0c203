add_library(dartio_routing STATIC course.c dial.c ip.c map.c map_parse.c secret.c tuning.c)
target_link_libraries(dartio_routing PUBLIC dartio_os)

add_executable(dartio-relay main.c passage.c show.c)
target_link_libraries(dartio-relay PRIVATE dartio_routing)
install(TARGETS dartio-relay COMPONENT programs)
