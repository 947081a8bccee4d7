pystack_layer(output SOURCES collapsed.cpp summary.cpp USES pystack_profile)
