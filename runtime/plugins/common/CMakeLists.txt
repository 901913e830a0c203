# A fused multiply-add would round a histogram's edges otherwise than NumPy does.
add_compile_options(-ffp-contract=off)

add_library(dartio_analysis STATIC exact.c hooks.c json.c numbers.c ../../os/json.c)
set_target_properties(dartio_analysis PROPERTIES C_VISIBILITY_PRESET hidden)
target_link_libraries(dartio_analysis PUBLIC m)

foreach(name histogram index select stats)
  add_operator(${name} ${name}.c)
  target_link_libraries(dartio-${name} PRIVATE dartio_analysis)
endforeach()

# Not an operator: it reads the destination for `dartio query`.
add_executable(dartio-blocks blocks.c)
target_link_libraries(dartio-blocks PRIVATE dartio_view)
install(TARGETS dartio-blocks COMPONENT programs)
