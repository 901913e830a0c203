add_library(fabric_shim SHARED endpoints.c poses.c regions.c)
target_link_libraries(fabric_shim PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(fabric_shim PRIVATE ../..)
set_target_properties(fabric_shim PROPERTIES
  OUTPUT_NAME fabric SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/shim)

# It has its own fabric.c, so the linker takes none from the archives.
add_executable(careless-read careless_read.c)
target_link_libraries(careless-read PRIVATE dartio_check)

# Without a sanitizer, whose own start-up would call it too early.
add_library(other-node MODULE other_node.c)
target_compile_options(other-node PRIVATE -fno-sanitize=all)
target_link_options(other-node PRIVATE -fno-sanitize=all)
target_link_libraries(other-node PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(other-node PROPERTIES PREFIX "")
