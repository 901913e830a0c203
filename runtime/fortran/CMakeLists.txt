option(DARTIO_FORTRAN "Compile the Fortran module, if there is a Fortran compiler" ON)

# The source is always installed: its users may bring their own compiler.
install(FILES dartio.f90 TYPE INCLUDE COMPONENT library)

if(NOT DARTIO_FORTRAN OR SKBUILD) # a wheel holds no library
  return()
endif()
include(CheckLanguage)
check_language(Fortran)
if(NOT CMAKE_Fortran_COMPILER)
  return()
endif()
enable_language(Fortran)
include(CheckSourceCompiles)
check_source_compiles(Fortran "
  interface
    subroutine take(name, data) bind(C)
      character(*) :: name
      type(*) :: data(..)
    end subroutine
  end interface
  end" DARTIO_FORTRAN_TAKES_ANY_ARRAY SRC_EXT f90)
# Before 12, gfortran had another implementation of C descriptors, with faults of its own.
if(NOT DARTIO_FORTRAN_TAKES_ANY_ARRAY
    OR (CMAKE_Fortran_COMPILER_ID STREQUAL GNU AND CMAKE_Fortran_COMPILER_VERSION VERSION_LESS 12))
  message(STATUS "Leaving out the Fortran module: it needs Fortran 2018, as in gfortran 12")
  return()
endif()

set_directory_properties(PROPERTIES COMPILE_OPTIONS "" COMPILE_DEFINITIONS "") # those are for C
add_library(dartio_fortran STATIC dartio.f90)
target_link_libraries(dartio_fortran PUBLIC dartio_shared)
set_target_properties(dartio_fortran PROPERTIES
  EXPORT_NAME fortran Fortran_MODULE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/modules)
