# ThreadSanitizer has nothing to find in one thread, and cannot follow it from stack to stack.
if(CMAKE_C_FLAGS MATCHES "-fsanitize=thread")
  return()
endif()

add_library(fault_world OBJECT
  application.c chance.c checker.c daemon.c disk.c faults.c fiber.c files.c follower.c fs_files.c
  fs_locks.c fs_names.c group.c heap.c main.c mount.c network.c process.c reader.c runs.c staging.c steps.c
  system.c world.c writer.c)
target_link_libraries(fault_world PUBLIC dartio_store)

# The fs_*.c files take the place of the store's fs.c. These calls go to heap.c, system.c and daemon.c.
foreach(call
    aligned_alloc asprintf calloc free malloc realloc strdup strndup
    clock_gettime dio_descriptor_limit dio_log dio_sleep_until dio_thread_start getentropy
    pthread_cond_broadcast pthread_cond_signal pthread_cond_timedwait pthread_cond_wait
    pthread_join pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock
    dio_completion_finish dio_destination_job_done dio_file_adopt dio_segments_filter)
  target_link_options(fault_world INTERFACE -Wl,--wrap=${call})
endforeach()

add_executable(fault-driver)
target_link_libraries(fault-driver PRIVATE fault_world)
add_test(NAME faults COMMAND fault-driver 1000)

if(CMAKE_C_FLAGS MATCHES "-fsanitize") # the planted bugs would only take longer
  return()
endif()

# The driver must catch bugs, so some are planted: in a copy of one of the runtime's files, which the
# linker then takes instead of the library's. One bug may break any of several promises
# first.
function(plant_bug name file right wrong)
  set(source ${PROJECT_SOURCE_DIR}/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} original)
  string(REPLACE "${right}" "${wrong}" mutant "${original}")
  if(mutant STREQUAL original)
    message(FATAL_ERROR "cannot plant ${name}: ${file} no longer has '${right}'")
  endif()
  file(CONFIGURE OUTPUT ${name}.c CONTENT "@mutant@" @ONLY)
  add_executable(fault-driver-${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.c)
  target_compile_options(fault-driver-${name} PRIVATE -w)
  target_link_libraries(fault-driver-${name} PRIVATE fault_world)
  add_test(NAME catches-${name} COMMAND fault-driver-${name} 20000)
  set_tests_properties(catches-${name} PROPERTIES
    PASS_REGULAR_EXPRESSION "seed [0-9]+, at [0-9.]+ s: ")
endfunction()

# Acknowledges what was written while the sync ran.
plant_bug(early-ack core/destination_jobs.c
  "file->durable = file->syncing" "file->durable = dio_file_written(file)")
# Lets a later block overtake one that it overwrites.
plant_bug(unordered-writes core/destination_jobs.c "!overlaps_earlier(file, write)" "1")
# Lets a writer publish although it has been taken over.
plant_bug(ignored-fence core/destination_jobs.c
  "take_result(destination, job, now_ns)"
  "if (job->type == DIO_JOB_SEAL && job->error == DIO_ERROR_FENCED) job->error = 0; take_result(destination, job, now_ns)")
# Leaves released bytes in the intent log, so a dead client's stream is sent from reused memory.
plant_bug(stale-intents core/client_intents.c
  ": opening_of(client, stream));" ": (struct dio_message){DIO_RESULT, {0}});")
# Finishes the streams of a client that has only moved to another server.
plant_bug(eager-surrogate core/client_restore.c "(uint32_t)entrusted != token" "0")
# Goes on where it was when the file has been replaced, instead of starting over.
plant_bug(mixed-read core/client_read.c
  "read->next_offset = read->offset" "if (!read->restarts) read->next_offset = read->offset")
# Lets the pauses between attempts to join grow without a bound.
plant_bug(endless-backoff core/failover.c
  "return failover->attempted_ns + pause_ns" "return failover->attempted_ns + 1000 * pause_ns")
# Stays master when an earlier server, which had only been stopped, comes back.
plant_bug(second-master core/election.c "+ MASTER_CHECK_NS" "+ 1000 * MASTER_CHECK_NS")
# Restarts from the highest step, though a later run has gone back.
plant_bug(abandoned-step core/series.c
  "is_first || order_of(step) > order_of(&search->best)" "is_first")
# Prunes by the daemons' clocks.
plant_bug(pruning-by-clocks core/series.c
  "follows(&steps[i], &steps[index])" "steps[i].step.unix_time_ns > steps[index].step.unix_time_ns")
# Gives a follower a step that has overtaken another.
plant_bug(hasty-follower core/follow.c "search->next.lineage.previous_end > search->cursor" "0")
# Prunes what a follower has yet to read.
plant_bug(unheld-step core/follow.c "fates[i] = DIO_FATE_HELD" "")
# Takes rank 0's end for the whole run's.
plant_bug(early-end core/follow.c "end->steps_end <= search->cursor" "1")

# Names a file that it has not synced.
plant_bug(missing-sync lib/store/partial.c "is_whole ? dio_fs_sync(partial->open.fd)" "is_whole ? 0")
# Answers before the rename is durable.
plant_bug(unsynced-rename lib/store/publish.c "dio_folder_sync(partial->final_folder)" "0")
# Trusts Lustre's fsync of a directory.
plant_bug(lustre-as-posix lib/store/durable_names.c "kind == DIO_FS_LUSTRE" "0")
# Does not sync its records.
plant_bug(unsynced-record lib/store/appender.c " | O_DSYNC" "")
# Never looks for a fence.
plant_bug(unchecked-fence lib/store/fence.c "status.size_bytes > stream.epoch" "0")
# Believes another node's lock.
plant_bug(trusted-lock lib/store/lease.c "has_text && !*is_elsewhere" "has_text")
# Believes what NFS has cached.
plant_bug(no-fresh-look lib/store/path.c "DIO_FS_FRESH" "0")
# Removes a part by its name, whatever has that name by now.
plant_bug(no-setting-aside lib/store/unlink.c
  "dio_fs_rename(fd, name.text, fd, dio_aside_name(removal->aside).text)" "-ENOSPC")
# Leaves a step's completion record in place when a part is written anew.
plant_bug(stale-completion lib/store/appender.c
  "dio_completion_withdraw(place->directory, place->fs_kind)" "0")
# Gives each rank of a restart an answer of its own.
plant_bug(no-agreement lib/store/pins.c "ranks == 1" "true")
# Lets a stopped daemon of the last run name its parts.
plant_bug(late-part lib/store/tenure.c "clear_steps(self, *entry, UINT64_MAX)" "0")
# Forgets the partial files of dead daemons.
plant_bug(lazy-janitor lib/store/orphans.c "if (is_orphan)" "if (0)")
