pystack_layer(profile SOURCES function_totals.cpp profile.cpp regroup.cpp stack_table.cpp USES pystack_base)
