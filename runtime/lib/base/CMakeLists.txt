add_library(dartio_base STATIC
  background.c checksum.c checksum_avx2.c clock.c command_line.c copy.c daemon.c environment.c
  error.c json.c launcher.c options.c parallel.c program.c queue.c shared_memory.c system.c
  thread_pool.c trace_file.c units.c user_group.c)
target_link_libraries(dartio_base PUBLIC dartio_core Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(dartio_base PUBLIC ..)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(checksum_avx2.c PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
