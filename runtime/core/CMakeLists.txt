add_library(dartio_core STATIC
  buffer.c client.c client_checksums.c client_commit_order.c client_connection.c client_data.c
  client_direct.c client_follow.c client_in_place.c client_intents.c client_lineage.c
  client_liveness.c client_read.c client_restore.c client_send.c client_share.c client_stream.c
  destination.c destination_jobs.c election.c failover.c follow.c
  group.c heap.c interval_tree.c lease.c name.c packer.c pool.c route.c
  scheduler.c sequencer.c sequencer_order.c sequencer_requests.c sequencer_view.c series.c
  server.c server_fetch.c server_flow.c server_liveness.c server_peer.c server_phase.c
  server_stream.c server_surrogate.c server_uplink.c table.c wire.c wire_cache.c
  write_limiter.c)
target_include_directories(dartio_core PUBLIC .. ../include)
