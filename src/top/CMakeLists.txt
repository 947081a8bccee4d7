pystack_layer(top SOURCES census.cpp screen.cpp table.cpp view.cpp USES pystack_output)
