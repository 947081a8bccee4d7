pystack_layer(top USES pystack_output)
