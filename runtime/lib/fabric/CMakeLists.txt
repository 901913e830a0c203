add_library(dartio_fabric STATIC domains.c fabric.c provider.c quirks.c shm.c slingshot.c)
target_link_libraries(dartio_fabric PUBLIC dartio_base)
