add_library(dartio_derive STATIC
  backlog.c deriver.c elements.c ledger.c pending.c runner.c snapshot.c view.c)
target_link_libraries(dartio_derive PUBLIC dartio_arrays dartio_pipeline dartio_store)
