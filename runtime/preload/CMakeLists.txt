# It links libc alone, and loads the libdartio that lies beside it when a file first matches.
add_library(dartio-preload MODULE
  client.c deferred.c files.c fortran.c guard.c lifetime.c locks.c names.c opening.c paths.c
  report.c standin.c wrap.c wrap_descriptors.c wrap_paths.c wrap_process.c wrap_signals.c
  wrap_stdio.c)
target_include_directories(dartio-preload PRIVATE .. ../lib)
add_dependencies(dartio-preload dartio_shared)
target_link_libraries(dartio-preload PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
target_compile_definitions(dartio-preload PRIVATE
  CLIENT_LIBRARY="$<TARGET_SONAME_FILE_NAME:dartio_shared>")
target_compile_options(dartio-preload PRIVATE -U_FORTIFY_SOURCE) # it defines the checked calls
set_target_properties(dartio-preload PROPERTIES C_VISIBILITY_PRESET hidden)

install(TARGETS dartio-preload LIBRARY DESTINATION ${plugin_directory} COMPONENT programs)
if(SKBUILD) # a wheel holds no symbolic links
  install(FILES $<TARGET_FILE:dartio_shared> DESTINATION ${plugin_directory}
    RENAME $<TARGET_SONAME_FILE_NAME:dartio_shared> COMPONENT programs)
else()
  install(TARGETS dartio_shared LIBRARY COMPONENT programs NAMELINK_SKIP)
endif()
