include(CMakePackageConfigHelpers)
set(package_directory ${CMAKE_INSTALL_LIBDIR}/cmake/dartio)

# sbatch looks for a script on PATH, and runs a copy, which must find its parts there too.
# A copy of runtime/ alone still installs, without these.
foreach(script job job-common job-globs job-intercept job-node job-offloading job-pbs job-slurm)
  install(PROGRAMS ../deploy/job/dartio-${script} TYPE BIN COMPONENT programs OPTIONAL)
endforeach()
install(TARGETS dartio_shared dartio_static EXPORT dartio-targets COMPONENT library)
install(FILES include/dartio.h include/dartio_operator.h TYPE INCLUDE COMPONENT library)
install(EXPORT dartio-targets NAMESPACE dartio:: DESTINATION ${package_directory} COMPONENT library)

if(TARGET dartio_fortran)
  get_directory_property(fortran_compiler_id DIRECTORY fortran DEFINITION CMAKE_Fortran_COMPILER_ID)
  get_directory_property(fortran_compiler_version
    DIRECTORY fortran DEFINITION CMAKE_Fortran_COMPILER_VERSION)
  install(TARGETS dartio_fortran EXPORT dartio-fortran-targets COMPONENT library)
  install(EXPORT dartio-fortran-targets
    NAMESPACE dartio:: DESTINATION ${package_directory} COMPONENT library)
  # A directory, because compilers differ in how they name a module's file.
  install(DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fortran/modules/ TYPE INCLUDE COMPONENT library)
  configure_file(cmake/dartio-fortran.pc.in dartio-fortran.pc @ONLY)
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dartio-fortran.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
endif()

configure_file(cmake/dartio-config.cmake.in dartio-config.cmake @ONLY)
write_basic_package_version_file(dartio-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES
  ${CMAKE_CURRENT_BINARY_DIR}/dartio-config.cmake
  ${CMAKE_CURRENT_BINARY_DIR}/dartio-config-version.cmake
  DESTINATION ${package_directory} COMPONENT library)

# Relative to the file itself, so that `cmake --install --prefix` and moving the tree both work.
file(RELATIVE_PATH pkgconfig_to_include
  ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(cmake/dartio.pc.in dartio.pc @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/dartio.pc
  DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig COMPONENT library)
