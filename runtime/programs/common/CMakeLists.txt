add_library(dartio_common STATIC decode_stage.c)
target_link_libraries(dartio_common PUBLIC dartio_derive)
target_include_directories(dartio_common INTERFACE ..)
