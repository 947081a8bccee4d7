pystack_layer(target USES pystack_arch)
