add_library(dartio_pipeline STATIC chain.c codecs.c pipeline.c)
target_link_libraries(dartio_pipeline PUBLIC dartio_base)
