add_program(operate intermediates.c job.c main.c reconcile.c workers.c)
target_link_libraries(dartio-operate PRIVATE dartio_derive)
