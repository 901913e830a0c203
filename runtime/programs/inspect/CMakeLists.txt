add_program(inspect doubts.c intercepted.c inventory.c list.c main.c outputs.c verify.c)
target_link_libraries(dartio-inspect PRIVATE dartio_derive)
