add_program(relay main.c proxy_session.c show.c)
target_link_libraries(dartio-relay PRIVATE dartio_net)
