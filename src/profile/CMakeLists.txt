pystack_layer(profile USES pystack_libraries)
