add_program(inspect intercepted.c inventory.c item.c list.c main.c missing.c outputs.c steps.c
  verify.c walk.c)
target_link_libraries(dartio-inspect PRIVATE dartio_derive)
