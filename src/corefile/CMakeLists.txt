pystack_layer(corefile USES pystack_image)

if(PYSTACK_FORMAT STREQUAL elf)
  find_library(ZSTD_LIBRARY zstd REQUIRED)
  target_link_libraries(pystack_corefile PUBLIC ZLIB::ZLIB ${ZSTD_LIBRARY} PRIVATE spdlog::spdlog)
  set_source_files_properties(no_cores.cpp PROPERTIES HEADER_FILE_ONLY ON)
else()
  set_target_properties(pystack_corefile PROPERTIES SOURCES no_cores.cpp)
endif()
