# libdartio, shared and static. The fortran_* files are here whether or not the Fortran module is
# compiled, since its users may bring their own compiler.
add_library(dartio_client STATIC
  annotate.c api.c close_on_fork.c describe.c failures.c follow.c fortran_arrays.c
  fortran_calls.c
  fortran_descriptor.c fortran_section.c get.c memory.c monitor.c progress.c put.c python.c
  read.c series.c session.c settings.c step.c stream.c summary.c trace.c)
set(libraries dartio_core dartio_base dartio_arrays dartio_fabric dartio_net dartio_pipeline)
target_link_libraries(dartio_client PUBLIC ${libraries})

# The linker takes from the libraries only what the client calls, so nothing that exits, or libssl.
add_library(dartio_shared SHARED $<TARGET_OBJECTS:dartio_client>)
target_link_libraries(dartio_shared PRIVATE ${libraries})
set(exports ${CMAKE_CURRENT_SOURCE_DIR}/dartio.map)
target_link_options(dartio_shared PRIVATE
  LINKER:--version-script=${exports},--gc-sections,--as-needed)
set_target_properties(dartio_shared PROPERTIES
  EXPORT_NAME client VERSION ${PROJECT_VERSION} SOVERSION 0 LINK_DEPENDS ${exports})

list(TRANSFORM libraries REPLACE .+ $<TARGET_OBJECTS:\\0> OUTPUT_VARIABLE objects)
add_library(dartio_static STATIC $<TARGET_OBJECTS:dartio_client> ${objects})
target_link_libraries(dartio_static PRIVATE OpenSSL::Crypto Threads::Threads ${CMAKE_DL_LIBS})
set_target_properties(dartio_static PROPERTIES EXPORT_NAME client_static)

foreach(form dartio_shared dartio_static)
  set_target_properties(${form} PROPERTIES OUTPUT_NAME dartio)
  target_include_directories(${form} INTERFACE
    $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
endforeach()
