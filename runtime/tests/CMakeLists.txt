# For the Python tests beside this file. It links the shared library, as most users will.
add_executable(scripted-client scripted_client.c)
target_link_libraries(scripted-client PRIVATE dartio_shared)
add_executable(threaded-client threaded_client.c)
target_link_libraries(threaded-client PRIVATE dartio_static)
add_executable(crowded-init crowded_init.c)
target_link_libraries(crowded-init PRIVATE dartio_static -Wl,--wrap=getenv,--wrap=setenv)
add_executable(hdf5-client hdf5_client.c)
target_link_libraries(hdf5-client PRIVATE dartio_shared)
add_library(holder MODULE holder.c)
add_library(failer MODULE failer.c)
foreach(has_hook 0 1)
  add_library(annotator-${has_hook} MODULE annotator.c)
  target_compile_definitions(annotator-${has_hook} PRIVATE HAS_HOOK=${has_hook})
endforeach()

find_library(CMOCKA_LIBRARY cmocka REQUIRED)
foreach(subject
    arrays atlas chunks copy decode_stage destination dial durable_names fetch group group_commit
    intents lease nodes parsing protocol route scheduler sequencer series sharing targets
    thread_pool wire)
  add_executable(test-${subject} unit/test_${subject}.c)
  target_link_libraries(test-${subject} PRIVATE dartio_common dartio_net ${CMOCKA_LIBRARY})
  add_test(NAME ${subject} COMMAND test-${subject})
endforeach()
target_compile_definitions(test-parsing PRIVATE
  QUANTITIES_TSV="${CMAKE_CURRENT_SOURCE_DIR}/unit/quantities.tsv")
add_dependencies(test-decode_stage dartio-shuffle)
foreach(call dio_fs_mdt_of_file dio_fs_mdts_of_directory dio_fs_sync)
  target_link_options(test-durable_names PRIVATE -Wl,--wrap=${call})
endforeach()
foreach(call dio_fs_sync dio_fs_write mkdirat renameat)
  target_link_options(test-targets PRIVATE -Wl,--wrap=${call})
endforeach()
foreach(call
    background_finish background_start fs_kernel_identity fs_lock fs_make_symlink fs_set_times
    fs_status fs_test_lock now_ns sleep_until)
  target_link_options(test-nodes PRIVATE -Wl,--wrap=dio_${call})
endforeach()

add_subdirectory(codec)
add_subdirectory(derive)
add_subdirectory(faults)
add_subdirectory(guest)
add_subdirectory(shim)
add_subdirectory(unmodified)

if(NOT CMAKE_C_FLAGS MATCHES "-fsanitize") # a sanitizer adds calls and state of its own
  add_test(NAME core-symbols
    COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/check_core_symbols.sh $<TARGET_FILE:dartio_core>)
endif()

if(CMAKE_C_FLAGS MATCHES "fuzzer-no-link")
  foreach(subject contact wire)
    add_executable(fuzz-${subject} fuzz/fuzz_${subject}.c)
    target_link_libraries(fuzz-${subject} PRIVATE dartio_net -fsanitize=fuzzer)
  endforeach()
endif()
