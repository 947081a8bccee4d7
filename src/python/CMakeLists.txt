pystack_layer(python USES pystack_image pystack_profile pystack_target spdlog::spdlog)
