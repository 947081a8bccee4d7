pystack_layer(diagnosis SOURCES cycles.cpp findings.cpp phrases.cpp stall_watch.cpp verdict.cpp wait_graph.cpp USES pystack_snapshot)
