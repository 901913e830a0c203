add_library(dartio_arrays STATIC
  atlas.c box.c gather.c index.c outline.c query.c totals.c variable.c)
target_link_libraries(dartio_arrays PUBLIC dartio_base)
