add_program(server
  cache.c cache_callers.c cache_files.c cache_landing.c cache_peers.c
  check.c client_memory.c connections.c encode_stage.c encoder.c in_place.c joining.c loop.c
  mailbox.c main.c membership.c metrics.c operators.c options.c puller.c settings.c sink_receiver.c
  sink_store.c status.c status_snapshot.c streamer.c timeline.c)
target_link_libraries(dartio-server PRIVATE dartio_check dartio_common)
