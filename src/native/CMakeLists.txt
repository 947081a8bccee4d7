pystack_layer(native USES pystack_image pystack_profile ZLIB::ZLIB)
