target_sources(dartio_store PRIVATE backlog.c ledger.c services.c snapshot.c)

add_library(dartio_view STATIC elements.c view.c)
target_link_libraries(dartio_view PUBLIC dartio_store)

add_executable(dartio-operate job.c main.c partials.c settle.c workers.c)
target_link_libraries(dartio-operate PRIVATE dartio_view)
install(TARGETS dartio-operate COMPONENT programs)
