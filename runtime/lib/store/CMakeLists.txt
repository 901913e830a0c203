add_library(dartio_store STATIC
  catalog.c chunks.c claims.c commit_log.c committed.c crew.c digest.c directory.c generation.c
  holdings.c hook.c identify.c journal.c latest.c metadata.c partial.c path.c publish.c reader.c
  record.c retention.c seats.c steps.c store.c targets.c trash.c unlink.c)
target_sources(dartio_core PRIVATE ../core/rota.c)
target_link_libraries(dartio_store PUBLIC dartio_os)
