# Out of the daemons' search path, so that a test decides which of them finds these.
foreach(name faulty noting)
  add_library(dartio-${name} MODULE ${name}.c)
  set_target_properties(dartio-${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/codec)
endforeach()
