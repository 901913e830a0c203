function(add_program name)
  add_executable(dartio-${name} ${ARGN})
  install(TARGETS dartio-${name} COMPONENT programs)
endfunction()

include_directories(.)

# The first two are libraries that only programs share.
foreach(folder check common blocks copy inspect operate receiver relay server workload)
  add_subdirectory(${folder})
endforeach()
