add_executable(step-writer writer.c)
target_link_libraries(step-writer PRIVATE dartio_shared)

add_library(dartio-mishap MODULE mishap.c)
add_library(dartio-norm MODULE ../../examples/operator/norm.c)
target_link_libraries(dartio-norm PRIVATE m)
