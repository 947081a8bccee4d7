pystack_layer(snapshot SOURCES dump.cpp python_process.cpp USES pystack_python)
