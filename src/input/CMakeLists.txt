pystack_layer(input USES pystack_profile ZLIB::ZLIB)
target_include_directories(pystack_input SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
