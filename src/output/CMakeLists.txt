pystack_layer(output
  SOURCES collapsed.cpp dump_json.cpp dump_text.cpp formats.cpp json_string.cpp summary.cpp
  USES pystack_profile pystack_snapshot nlohmann_json::nlohmann_json)
include(svg.cmake)
