pystack_layer(target USES pystack_base)
