add_library(dartio_check STATIC
  check.c coherence.c directories.c meeting.c node.c providers.c transfer.c trial.c)
target_link_libraries(dartio_check PUBLIC dartio_client)
target_include_directories(dartio_check INTERFACE ..)
