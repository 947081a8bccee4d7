pystack_layer(output USES pystack_diagnosis pystack_profile nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_include_directories(pystack_output SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
include(assets.cmake)
