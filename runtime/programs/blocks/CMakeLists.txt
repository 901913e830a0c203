add_program(blocks main.c)
target_link_libraries(dartio-blocks PRIVATE dartio_derive)
