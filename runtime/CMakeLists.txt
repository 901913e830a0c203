cmake_minimum_required(VERSION 3.20)
project(dartio VERSION 0.1.0 LANGUAGES C)

option(DARTIO_TESTS "Build the tests and their helper programs" OFF)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()
# A broken invariant should stop a checkpoint service in every build.
foreach(type RELEASE RELWITHDEBINFO MINSIZEREL)
  string(REPLACE "-DNDEBUG" "" CMAKE_C_FLAGS_${type} "${CMAKE_C_FLAGS_${type}}")
endforeach()

set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/lib)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-missing-field-initializers)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64 DARTIO_VERSION="${PROJECT_VERSION}")

include(GNUInstallDirs)
# Programs find operators in the lib/ beside their bin/: in the build tree, in a wheel, or installed.
set(plugin_directory ${CMAKE_INSTALL_LIBDIR})
if(SKBUILD)
  set(plugin_directory ${SKBUILD_DATA_DIR}/lib)
endif()
set(CMAKE_BUILD_RPATH $ORIGIN/../lib)
list(APPEND CMAKE_INSTALL_RPATH $ORIGIN/../lib $ORIGIN/../${CMAKE_INSTALL_LIBDIR})
# A site's OpenSSL, zstd or HDF5 is often in a prefix of its own, whose module a node has not loaded.
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
if(CMAKE_C_FLAGS MATCHES "-fsanitize") # its dlopen heeds a program's RPATH, but not its RUNPATH
  add_link_options(-Wl,--disable-new-dtags)
endif()

find_package(Threads REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(FABRIC_INCLUDE_DIR rdma/fabric.h REQUIRED) # the library itself is loaded at run time
find_package(OpenSSL 1.1.1 REQUIRED COMPONENTS Crypto SSL)
include_directories(include)
include_directories(SYSTEM ${XXHASH_INCLUDE_DIR} ${FABRIC_INCLUDE_DIR})

# A folder uses only those before it. tests/test_layers.py holds the includes to this order.
foreach(folder
    core lib/base lib/arrays lib/fabric lib/net lib/pipeline lib/store lib/derive
    client fortran python preload plugins programs)
  add_subdirectory(${folder})
endforeach()
include(cmake/install.cmake)

if(DARTIO_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
