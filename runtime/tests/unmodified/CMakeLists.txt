# The tests build this against conda-forge's ADIOS2 themselves. The target tells clang-tidy how.
add_library(bp5-steps OBJECT EXCLUDE_FROM_ALL bp5_steps.c)
target_include_directories(bp5-steps SYSTEM PRIVATE ${PROJECT_SOURCE_DIR}/../build/adios2-mpi/include)
target_compile_definitions(bp5-steps PRIVATE ADIOS2_USE_MPI)

if(CMAKE_C_FLAGS MATCHES "-fsanitize") # the planted bugs would only take longer
  return()
endif()

# The tests of the cache must catch changes that land out of turn. Each of these servers is linked
# with a copy of the sequencer's rule that lacks one clause, in the place of the library's.
function(plant_reordering name right wrong)
  set(source ${PROJECT_SOURCE_DIR}/core/sequencer_order.c)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${source})
  file(READ ${source} original)
  string(REPLACE "${right}" "${wrong}" mutant "${original}")
  if(mutant STREQUAL original)
    message(FATAL_ERROR "cannot plant ${name}: ${source} no longer has '${right}'")
  endif()
  file(CONFIGURE OUTPUT ${name}.c CONTENT "@mutant@" @ONLY)
  add_executable(server-${name} ${CMAKE_CURRENT_BINARY_DIR}/${name}.c $<TARGET_OBJECTS:dartio-server>)
  target_compile_options(server-${name} PRIVATE -w)
  target_link_libraries(server-${name} PRIVATE $<TARGET_PROPERTY:dartio-server,LINK_LIBRARIES>)
  add_dependencies(server-${name} dartio-server)
endfunction()

# An ordering point waits only for its own process.
plant_reordering(early-marker ": point_depends_through(" ": 0 * point_depends_through(")
# It waits for other processes too, but only up to the last change of its file.
plant_reordering(early-point "dio_max(serial - 1," "dio_max(0,")
# A bulk write overtakes another process's ordering point.
plant_reordering(early-bulk "first->is_bulk && oldest_point(sequencer) < serial_of(first)" "0")
# A bulk write overtakes one that it overwrites.
plant_reordering(early-overwrite ": dio_interval_latest(" ": 0 * dio_interval_latest(")
