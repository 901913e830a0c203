add_library(fault_world OBJECT
  application.c chance.c checker.c daemon.c disk.c faults.c fiber.c files.c fs_files.c fs_locks.c
  fs_names.c group.c heap.c main.c mount.c network.c process.c reader.c runs.c staging.c steps.c
  system.c world.c writer.c)
target_link_libraries(fault_world PUBLIC dartio_store)

# The fs_*.c files take the place of the store's fs.c. These calls go to heap.c, system.c and daemon.c.
foreach(call
    aligned_alloc asprintf calloc free malloc realloc strdup strndup
    clock_gettime dio_descriptor_limit dio_log dio_sleep_until dio_thread_start getentropy
    pthread_cond_broadcast pthread_cond_signal pthread_cond_timedwait pthread_cond_wait
    pthread_join pthread_mutex_lock pthread_mutex_trylock pthread_mutex_unlock
    dio_destination_job_done dio_file_adopt)
  target_link_options(fault_world INTERFACE -Wl,--wrap=${call})
endforeach()

add_executable(fault-driver)
target_link_libraries(fault-driver PRIVATE fault_world)
add_test(NAME faults COMMAND fault-driver 1000)
