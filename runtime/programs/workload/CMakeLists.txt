add_program(workload barrier.c contents.c direct.c encoding.c main.c plan.c player.c team.c verify.c)
target_link_libraries(dartio-workload PRIVATE dartio_client)
