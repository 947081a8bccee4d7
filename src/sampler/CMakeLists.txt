pystack_layer(sampler USES pystack_diagnosis)
