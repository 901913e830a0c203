add_program(receiver link.c main.c payloads.c)
target_link_libraries(dartio-receiver PRIVATE dartio_check dartio_common)
