# Both ends of a link. Only this library needs libssl.
add_library(dartio_link STATIC bundle.c door.c greeting.c lanes.c options.c sender.c tls.c)
target_link_libraries(dartio_link PUBLIC dartio_routing PRIVATE OpenSSL::SSL)
