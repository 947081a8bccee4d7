pystack_layer(base USES fmt::fmt nlohmann_json::nlohmann_json tl::expected tsl::robin_map)
target_include_directories(pystack_base SYSTEM PRIVATE ${UTFCPP_INCLUDE_DIR})
