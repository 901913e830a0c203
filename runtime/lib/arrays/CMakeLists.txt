# What only a client does with arrays: its operators, and the summary that one of them attaches.
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH runtime)
target_sources(dartio_client PRIVATE
  ${runtime}/arrays/totals.c ${runtime}/client/annotate.c ${runtime}/client/summary.c)

if(DARTIO_TESTS)
  enable_testing()
  find_library(CMOCKA_LIBRARY cmocka REQUIRED)
  add_executable(test-arrays ${runtime}/tests/unit/test_arrays.c ${runtime}/arrays/totals.c)
  target_link_libraries(test-arrays PRIVATE dartio_os ${CMOCKA_LIBRARY})
  add_test(NAME arrays COMMAND test-arrays)

  foreach(has_hook 0 1)
    add_library(annotator-${has_hook} MODULE ${runtime}/tests/annotator.c)
    target_compile_definitions(annotator-${has_hook} PRIVATE HAS_HOOK=${has_hook})
    set_target_properties(annotator-${has_hook} PROPERTIES
      LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
  endforeach()
endif()
