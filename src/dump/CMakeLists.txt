pystack_layer(dump USES pystack_libraries pystack_snapshot)
target_include_directories(pystack_dump SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
