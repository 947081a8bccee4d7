pystack_layer(input USES pystack_profile nlohmann_json::nlohmann_json ZLIB::ZLIB)
target_include_directories(pystack_input SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR} ${UTFCPP_INCLUDE_DIR})
