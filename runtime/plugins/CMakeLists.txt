# libdartio-NAME.so, where the daemons' search path leads.
function(add_operator name)
  add_library(dartio-${name} MODULE ${ARGN})
  target_link_libraries(dartio-${name} PRIVATE dartio_plugin_common)
  target_link_options(dartio-${name} PRIVATE LINKER:--exclude-libs,ALL)
  install(TARGETS dartio-${name} LIBRARY DESTINATION ${plugin_directory} COMPONENT programs)
endfunction()

# A fused multiply-add would round a histogram's edges otherwise than NumPy does.
add_compile_options(-ffp-contract=off)

foreach(folder common hdf5 histogram index select shuffle stats zstd)
  add_subdirectory(${folder})
endforeach()
