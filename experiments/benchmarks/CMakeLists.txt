# The programs that benchmark.py runs. None is installed.
set(CMAKE_C_STANDARD 11)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_compile_options(-Wall -Wextra -Wshadow -Wconversion -Wno-missing-field-initializers)
add_compile_definitions(_GNU_SOURCE _FILE_OFFSET_BITS=64)

add_library(benchmark_application OBJECT
  contenders/application.c contenders/fields.c contenders/gauges.c contenders/heat.c
  contenders/main.c contenders/payload.c contenders/support.c)
target_link_libraries(benchmark_application PUBLIC dartio_fabric dartio_net m)

add_custom_target(benchmarks)
add_dependencies(benchmarks dartio-server dartio-receiver dartio-copy dartio-model)
if(TARGET dartio-zstd)
  add_dependencies(benchmarks dartio-shuffle dartio-zstd)
endif()

# contenders/NAME.c becomes the program benchmark-NAME. The other arguments are its libraries.
function(add_contenders name)
  add_executable(benchmark-${name} contenders/${name}.c)
  target_link_libraries(benchmark-${name} PRIVATE benchmark_application ${ARGN})
  add_dependencies(benchmarks benchmark-${name})
endfunction()

add_contenders(dartio dartio_shared)
add_contenders(posix)
add_contenders(relay)
add_contenders(fi_read)
target_include_directories(benchmark-fi_read SYSTEM PRIVATE ${FABRIC_INCLUDE_DIR})

add_executable(benchmark-delay-line contenders/delay_line.c contenders/support.c)
target_link_libraries(benchmark-delay-line PRIVATE dartio_net)
add_dependencies(benchmarks benchmark-delay-line)

add_executable(benchmark-ranks contenders/ranks.c contenders/gauges.c contenders/payload.c
  contenders/support.c)
target_link_libraries(benchmark-ranks PRIVATE dartio_shared dartio_net)

# Beside the programs, where benchmark.py looks.
add_library(benchmark-slow-fs MODULE slow_fs/aio.c slow_fs/slow_fs.c slow_fs/wrappers.c)
target_link_libraries(benchmark-slow-fs PRIVATE pthread ${CMAKE_DL_LIBS})
set_target_properties(benchmark-slow-fs PROPERTIES
  PREFIX "" C_VISIBILITY_PRESET hidden LIBRARY_OUTPUT_DIRECTORY ${CMAKE_BINARY_DIR}/bin)
add_dependencies(benchmarks benchmark-ranks benchmark-slow-fs dartio-inspect)

add_executable(benchmark-calls contenders/calls.c contenders/gauges.c contenders/payload.c
  contenders/support.c)
target_link_libraries(benchmark-calls PRIVATE dartio_net)
add_dependencies(benchmarks benchmark-calls dartio-preload)

# Optional. Not by find_package, whose one HDF5 is the operator's.
find_package(PkgConfig REQUIRED)
pkg_check_modules(PARALLEL_HDF5 QUIET IMPORTED_TARGET hdf5-openmpi ompi-c)
if(PARALLEL_HDF5_FOUND)
  add_executable(benchmark-mesh contenders/mesh.c contenders/heat.c contenders/payload.c
    contenders/support.c)
  target_link_libraries(benchmark-mesh PRIVATE dartio_net PkgConfig::PARALLEL_HDF5)
  add_dependencies(benchmarks benchmark-mesh)
endif()

if(TARGET dartio_libhdf5)
  add_contenders(hdf5 dartio_libhdf5)
endif()

# Optional. `snakemake benchmark` fetches it.
set(ADIOS2_PREFIX ${CMAKE_SOURCE_DIR}/build/adios2 CACHE PATH "Where ADIOS2 is installed")
if(EXISTS ${ADIOS2_PREFIX}/include/adios2_c.h)
  add_contenders(adios2 adios2_c)
  target_include_directories(benchmark-adios2 SYSTEM PRIVATE ${ADIOS2_PREFIX}/include)
  # Its libraries bring their own OpenSSL, which at run time stands in for the older one linked here.
  target_link_options(benchmark-adios2 PRIVATE
    -L${ADIOS2_PREFIX}/lib LINKER:-rpath,${ADIOS2_PREFIX}/lib,--allow-shlib-undefined)
endif()
