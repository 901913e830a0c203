target_sources(dartio_core PRIVATE ../core/client_direct.c)
add_executable(dartio-copy
  errand.c main.c outbox.c progress.c session.c source.c tree.c walk.c worker.c)
target_link_libraries(dartio-copy PRIVATE dartio_link dartio_store)
install(TARGETS dartio-copy COMPONENT programs)
