# libdartio-NAME.so, where the daemons' search path leads.
function(add_operator name)
  add_library(dartio-${name} MODULE ${ARGN})
  set_target_properties(dartio-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
  install(TARGETS dartio-${name} LIBRARY DESTINATION ${plugin_directory} COMPONENT programs)
endfunction()

add_subdirectory(analysis)
add_subdirectory(hdf5)
add_subdirectory(zstd)
