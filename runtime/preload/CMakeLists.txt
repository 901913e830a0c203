# It needs libc alone: of the libraries below it takes only what it calls, and exports none of that.
add_library(dartio-preload MODULE
  cache.c connection.c contents.c descriptors.c error_texts.c guard.c identity.c lifetime.c
  mappings.c names.c opening.c places.c ring.c scope.c settings.c status.c trace.c wrap.c
  wrap_aio.c wrap_descriptors.c wrap_listings.c wrap_paths.c wrap_process.c wrap_stdio.c
  wrap_syscall.c writing.c)
target_include_directories(dartio-preload PRIVATE ..)
target_link_libraries(dartio-preload PRIVATE dartio_net)
target_link_options(dartio-preload PRIVATE LINKER:--exclude-libs,ALL LINKER:--gc-sections
  LINKER:--as-needed LINKER:-z,now LINKER:--wrap=strerror_r)
target_compile_options(dartio-preload PRIVATE -U_FORTIFY_SOURCE) # it defines the checked calls
set_target_properties(dartio-preload PROPERTIES C_VISIBILITY_PRESET hidden)

install(TARGETS dartio-preload LIBRARY DESTINATION ${plugin_directory} COMPONENT programs)
