pystack_layer(cli USES pystack_record pystack_sources pystack_top pystack_watch)
target_link_libraries(pystack_cli PRIVATE CLI11::CLI11)

add_executable(pystack-sample main.cpp)
target_link_libraries(pystack-sample PRIVATE pystack_cli CLI11::CLI11)
target_compile_definitions(pystack-sample PRIVATE PYSTACK_VERSION="${PROJECT_VERSION}")
install(TARGETS pystack-sample)

if(WIN32)
  enable_language(RC)
  target_link_libraries(pystack-sample PRIVATE pystack_windows_program)
endif()
