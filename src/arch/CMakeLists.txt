pystack_layer(arch USES pystack_base)
