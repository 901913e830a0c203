add_program(copy acl.c comparison.c main.c origin.c outbox.c progress.c session.c source.c
  transfer.c tree.c walk.c)
target_link_libraries(dartio-copy PRIVATE dartio_net dartio_store)
