add_program(operate intermediates.c job.c main.c readers.c reconcile.c search.c step_turn.c
            workers.c)
target_link_libraries(dartio-operate PRIVATE dartio_derive)
