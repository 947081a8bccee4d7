pystack_layer(diagnosis USES pystack_snapshot)
