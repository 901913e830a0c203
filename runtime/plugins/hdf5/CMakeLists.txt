# Optional. -DHDF5_ROOT=DIR picks an installation, and -DDARTIO_HDF5=ON insists on one.
set(DARTIO_HDF5 AUTO CACHE STRING "Build the hdf5 operator: ON, OFF, or AUTO if HDF5 is found")
if(DARTIO_HDF5 STREQUAL AUTO)
  find_package(HDF5 1.10.7 COMPONENTS C QUIET)
elseif(DARTIO_HDF5)
  find_package(HDF5 1.10.7 COMPONENTS C REQUIRED)
endif()
if(NOT HDF5_FOUND OR HDF5_VERSION VERSION_EQUAL 1.12.0) # which lacks H5Pset_file_locking
  message(STATUS "The hdf5 operator is left out: it needs HDF5 1.10.7, 1.12.1 or later")
  return()
endif()

add_library(dartio_libhdf5 INTERFACE) # the benchmark uses it too
target_include_directories(dartio_libhdf5 SYSTEM INTERFACE ${HDF5_INCLUDE_DIRS})
target_link_libraries(dartio_libhdf5 INTERFACE ${HDF5_LIBRARIES})
if(HDF5_IS_PARALLEL) # its header includes mpi.h, though nothing here starts MPI
  find_package(MPI COMPONENTS C QUIET)
  target_include_directories(dartio_libhdf5 SYSTEM INTERFACE ${MPI_C_INCLUDE_DIRS})
endif()

add_operator(hdf5 attributes.c dataset.c file.c operator.c types.c)
target_link_libraries(dartio-hdf5 PRIVATE dartio_libhdf5)
