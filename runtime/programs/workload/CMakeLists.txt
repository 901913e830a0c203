add_executable(dartio-workload
  barrier.c contents.c encoding.c main.c plan.c player.c team.c verify.c)
target_link_libraries(dartio-workload PRIVATE dartio_static dartio_transit)
install(TARGETS dartio-workload COMPONENT programs)
