pystack_layer(output
  SOURCES collapsed.cpp dump_json.cpp dump_text.cpp formats.cpp json_string.cpp likeness.cpp stack_text.cpp
    summary.cpp task_tree_text.cpp
  USES pystack_diagnosis pystack_profile nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_include_directories(pystack_output SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
include(svg.cmake)
