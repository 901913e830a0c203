add_library(verbs-spy MODULE verbs_spy.c)
target_link_libraries(verbs-spy PRIVATE ${CMAKE_DL_LIBS})
set_target_properties(verbs-spy PROPERTIES PREFIX "")
