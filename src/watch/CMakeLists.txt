pystack_layer(watch USES pystack_dump pystack_record)
