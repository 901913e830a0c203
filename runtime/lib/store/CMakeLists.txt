add_library(dartio_store STATIC
  answers.c appender.c cache.c catalog.c chunks.c claims.c commit_log.c committed.c committed_read.c
  completion.c copied_steps.c cursors.c digest.c directory.c durable_names.c duty.c explain.c fence.c fetches.c
  folders.c fs.c generation.c group_commit.c hidden_names.c holds.c identify.c inquiry.c janitor.c jobs.c
  journal.c judge.c latest.c lease.c leased_file.c locate.c log_index.c manifests.c metadata.c
  next_step.c on_commit.c orphans.c partial.c path.c pins.c publish.c reader.c record.c resume_probe.c
  retention.c runs.c seal.c segments.c semaphore.c steward.c store.c survey.c targets.c tenure.c
  trash.c turn.c unlink.c vigils.c)
target_link_libraries(dartio_store PUBLIC dartio_arrays)
