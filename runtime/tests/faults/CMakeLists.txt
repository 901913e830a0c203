add_library(fault_world OBJECT
  application.c checker.c disk.c group.c main.c network.c reader.c staging.c storage.c world.c)
target_link_libraries(fault_world PRIVATE dartio_core)

add_executable(fault-driver)
target_link_libraries(fault-driver PRIVATE fault_world dartio_core)
add_test(NAME faults COMMAND fault-driver 3000)

# The driver must catch bugs, so some are planted: in a copy of one of the core's files, which the
# linker then takes instead of the library's.
function(plant_bug name file right wrong)
  set(source ${PROJECT_SOURCE_DIR}/core/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} original)
  string(REPLACE "${right}" "${wrong}" mutant "${original}")
  if(mutant STREQUAL original)
    message(FATAL_ERROR "cannot plant ${name}: core/${file} no longer has '${right}'")
  endif()
  file(GENERATE OUTPUT ${name}.c CONTENT "${mutant}")
  add_executable(fault-driver-${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  target_link_libraries(fault-driver-${name} PRIVATE fault_world dartio_core)
  add_test(NAME catches-${name} COMMAND fault-driver-${name} 20000)
  set_tests_properties(catches-${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "seed [0-9]+, at [0-9.]+ s: (whole or absent|saved means saved|one version or none|one master|a stream failed|a read failed)")
endfunction()

# Acknowledges what was written while the sync ran.
plant_bug(early-ack destination_jobs.c
  "file->durable = file->syncing" "file->durable = file->written")
# Lets a commit ride on a sync that began before its last block.
plant_bug(missing-sync destination_jobs.c
  "if (file->sealing)" "if (file->stage == DIO_FILE_COMMITTING)")
# Lets a writer publish although it has been taken over.
plant_bug(ignored-fence destination_jobs.c
  "if (file->job_error == DIO_ERROR_FENCED)"
  "if (file->job_error == DIO_ERROR_FENCED) dio_file_enter(destination, file, DIO_FILE_LOGGED); else if (0)")
# Goes on where it was when the file has been replaced, instead of starting over.
plant_bug(mixed-read client_read.c
  "read->next_offset = read->offset" "if (!read->restarts) read->next_offset = read->offset")
# Lets the pauses between attempts to join grow without a bound.
plant_bug(endless-backoff failover.c
  "return failover->attempted_ns + pause_ns" "return failover->attempted_ns + 1000 * pause_ns")
# Stays master when an earlier server, which had only been stopped, comes back.
plant_bug(second-master election.c "+ MASTER_CHECK_NS" "+ 1000 * MASTER_CHECK_NS")
