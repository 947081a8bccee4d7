pystack_layer(formats USES pystack_libraries pystack_profile pystack_web ZLIB::ZLIB)
target_include_directories(pystack_formats SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR} ${RAPIDJSON_INCLUDE_DIR} ${UTFCPP_INCLUDE_DIR})
