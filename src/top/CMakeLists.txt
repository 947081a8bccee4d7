pystack_layer(top USES pystack_formats pystack_record)
