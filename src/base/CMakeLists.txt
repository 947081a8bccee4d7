pystack_layer(base SOURCES source_path.cpp text.cpp USES fmt::fmt tl::expected tsl::robin_map)
target_include_directories(pystack_base SYSTEM PRIVATE ${UTFCPP_INCLUDE_DIR})
