pystack_layer(python USES pystack_image pystack_libraries pystack_profile pystack_target spdlog::spdlog)
