pystack_layer(base USES fmt::fmt tl::expected tsl::robin_map)
target_include_directories(pystack_base SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR} ${UTFCPP_INCLUDE_DIR})
