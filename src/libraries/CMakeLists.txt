pystack_layer(libraries USES pystack_base)
