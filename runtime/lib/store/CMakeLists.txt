add_library(dartio_store STATIC
  catalog.c chunks.c claims.c commit_log.c committed.c digest.c directory.c generation.c identify.c
  journal.c latest.c metadata.c on_commit.c partial.c path.c publish.c reader.c record.c
  resume_probe.c retention.c semaphore.c steps.c store.c targets.c trash.c unlink.c)
target_link_libraries(dartio_store PUBLIC dartio_base)
